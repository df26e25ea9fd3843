"""The RADIUS database that says who may log in, and the routers that hold open sessions."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from starlette.responses import Response

from risiti.common.fields import View
from risiti.console import attention, confirming, questions
from risiti.console.inputs import Input
from risiti.console.model_form import Change, Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.engine import Engine
from risiti.features.access import checks, databases, routers
from risiti.features.access.databases import NewRadiusDatabase, RadiusDatabaseChange
from risiti.features.access.mikrotik import routers as mikrotik_routers
from risiti.features.access.routers import NewRouter, RouterChange
from risiti.features.subscriptions import cutoffs
from risiti.infra.db import Paging, Sql
from risiti.rails.rail import Finding
from risiti.tenants.keys import Caller

V = TypeVar("V", bound=View)
_Asks = Callable[[ConsoleRequest, str], Awaitable[confirming.Question]]

router = Router()

_PATH = "/console/setup/routers"
_DATABASES = "/console/setup/radius-databases"
_METHODS = {"disconnect": "Disconnect, so that it logs in again", "coa": "Change the open session (CoA)"}
ENCRYPTION = {"verify": "On", "require": "On, with any certificate", "off": "Off, for a tunnel or this machine"}
_DATABASE = ModelForm(
    NewRadiusDatabase,
    Input("kind", "Kind of database", options={"postgresql": "PostgreSQL", "mysql": "MySQL or MariaDB"}),
    Input("host"),
    Input("port", hint="By default 5432, or 3306 for MySQL."),
    *map(Input, ("database", "user", "password")),
    Input("tls", "Encryption", options=ENCRYPTION),
)


def _router_form(*, is_new: bool) -> ModelForm[NewRouter]:
    """A new router takes its name and NAS address from its address. After that it always has them."""
    nas_hint = "As the RADIUS accounting table shows it." + (" By default, its address." if is_new else "")
    return ModelForm(
        NewRouter,
        Input("name", required=not is_new),
        Input("address"),
        Input("secret", "RADIUS secret"),
        Input("port"),
        Folded(
            Input("nas_address", "NAS address", nas_hint, required=not is_new),
            Input("method", "When a plan changes", "A cut-off always disconnects.", options=_METHODS),
        ),
    )


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    found = (await databases.find(request.db, request.tenant.id, Paging(1))).data
    return request.render(
        "setup/routers.html",
        page=await routers.find(request.db, request.tenant.id, request.paging),
        database=found[0] if found else None,
        mikrotiks=await mikrotik_routers.every(request.db, request.tenant.id),
        needs=await attention.needs(request),
        cutoffs=await cutoffs.get(request.db, request.tenant.id, request.now),
        router_form=_router_form(is_new=True),
        database_form=_DATABASE,
    )


@router.action(_PATH, "owner")
async def create(request: ConsoleRequest) -> Response:
    made = await routers.create(request.engine, request.caller, _router_form(is_new=True).parse(request))
    return request.done("The router is saved. Now run its check.", f"{_PATH}/{made.id}")


@router.action(_DATABASES, "owner")
async def create_database(request: ConsoleRequest) -> Response:
    await databases.create(request.engine, request.caller, _DATABASE.parse(request))
    return request.done("The database is connected, and the logins are being written.")


def add_edit_pages(
    router: Router,
    path: str,
    *,
    title: Callable[[V], str],
    form: ModelForm[Any],
    change_model: type[Change],
    get: Callable[[Sql, str, str], Awaitable[V]],
    change: Callable[[Engine, Caller, str, Change], Awaitable[object]],
    check: Callable[[Engine, str, str], Awaitable[list[Finding]]],
    before_disabling: _Asks,
    before_enabling: _Asks | None = None,
) -> None:
    """A router and the RADIUS database have the same page, on which they are edited, disabled and checked."""

    @router.page(path, "owner")
    async def show(request: ConsoleRequest, id: str) -> Response:
        found = await get(request.db, request.tenant.id, id)
        return request.render(
            "setup/router.html",
            title=title(found),
            form=form,
            stored=found.model_dump(),
            needs=await attention.needs(request),
            cutoffs=await cutoffs.get(request.db, request.tenant.id, request.now),
        )

    @router.action(path, "owner")
    async def save(request: ConsoleRequest, id: str) -> Response:
        stored = (await get(request.db, request.tenant.id, id)).model_dump()
        await change(request.engine, request.caller, id, form.parse_edit(request, change_model, stored))
        return request.done("Saved.")

    @router.action(f"{path}/switch", "owner")
    async def switch(request: ConsoleRequest, id: str) -> Response:
        enabled = bool(request.text("enabled"))
        if question := before_enabling if enabled else before_disabling:
            await get(request.db, request.tenant.id, id)
            await confirming.ask(request, await question(request, id))
        await change(request.engine, request.caller, id, change_model(enabled=enabled))
        return request.done("Saved.")

    @router.action(f"{path}/check", "owner")
    async def run_check(request: ConsoleRequest, id: str) -> Response:
        return request.render("setup/findings.html", findings=await check(request.engine, request.tenant.id, id))


add_edit_pages(
    router,
    _PATH + "/{id}",
    title=lambda found: found.name,
    form=_router_form(is_new=False),
    change_model=RouterChange,
    get=routers.get,
    change=routers.change,
    check=checks.check_router,
    before_disabling=questions.disable_router,
)
add_edit_pages(
    router,
    _DATABASES + "/{id}",
    title=lambda _: "RADIUS database",
    form=_DATABASE,
    change_model=RadiusDatabaseChange,
    get=databases.get,
    change=databases.change,
    check=checks.check_database,
    before_disabling=questions.disable_database,
    before_enabling=questions.enable_database,
)
