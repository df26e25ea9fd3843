"""The RADIUS database that says who may log in, and the routers that hold open sessions."""

from typing import Any

from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.access import checks, databases, routers
from risiti.features.access.databases import NewRadiusDatabase, RadiusDatabaseChange
from risiti.features.access.routers import NewRouter, RouterChange
from risiti.infra.db import Paging

router = Router()

_PATH = "/console/setup/routers"
_DATABASES = "/console/setup/radius-databases"
_ROUTER = ModelForm(
    NewRouter,
    {
        "name": "Name",
        "address": "Address",
        "secret": "RADIUS secret",
        "port": "",
        "nas_address": "NAS address",
        "method": ("When a plan changes", "A cut-off always disconnects."),
    },
    {"method": {"disconnect": "Disconnect, so that it logs in again", "coa": "Change the open session (CoA)"}},
    unfolded=["name", "port"],
)
_DATABASE = ModelForm(
    NewRadiusDatabase,
    {"host": "", "port": "", "database": "", "user": "", "password": "", "tls": ("Encryption", "")},
    {"tls": {"verify": "On", "require": "On, with any certificate", "off": "Off, for a tunnel or this machine"}},
)


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    found = (await databases.find(request.db, request.tenant.id, Paging(1))).data
    return request.render(
        "setup/routers.html",
        page=await routers.find(request.db, request.tenant.id, request.paging),
        database=found[0] if found else None,
        router_form=_ROUTER,
        database_form=_DATABASE,
    )


@router.action(_PATH, "owner")
async def create(request: ConsoleRequest) -> Response:
    made = await routers.create(request.engine, request.caller, _ROUTER.parse(request))
    return request.done("The router is saved. Now run its check.", f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    found = await routers.get(request.db, request.tenant.id, id)
    return request.render("setup/router.html", title=found.name, form=_ROUTER, stored=found.model_dump())


async def _change(request: ConsoleRequest, id: str, values: dict[str, Any]) -> Response:
    await routers.change(request.engine, request.caller, id, parse(RouterChange, values))
    return request.done("Saved.")


@router.action(_PATH + "/{id}", "owner")
async def change(request: ConsoleRequest, id: str) -> Response:
    return await _change(request, id, _ROUTER.values(request))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    return await _change(request, id, {"enabled": bool(request.text("enabled"))})


@router.action(_PATH + "/{id}/check", "owner")
async def check(request: ConsoleRequest, id: str) -> Response:
    return request.render(
        "setup/findings.html", findings=await checks.check_router(request.engine, request.tenant.id, id)
    )


@router.action(_DATABASES, "owner")
async def create_database(request: ConsoleRequest) -> Response:
    await databases.create(request.engine, request.caller, _DATABASE.parse(request))
    return request.done("The database is connected, and the logins are being written.")


@router.page(_DATABASES + "/{id}", "owner")
async def show_database(request: ConsoleRequest, id: str) -> Response:
    found = await databases.get(request.db, request.tenant.id, id)
    return request.render("setup/router.html", title="RADIUS database", form=_DATABASE, stored=found.model_dump())


async def _change_database(request: ConsoleRequest, id: str, values: dict[str, Any]) -> Response:
    await databases.change(request.engine, request.caller, id, parse(RadiusDatabaseChange, values))
    return request.done("Saved.")


@router.action(_DATABASES + "/{id}", "owner")
async def change_database(request: ConsoleRequest, id: str) -> Response:
    return await _change_database(request, id, _DATABASE.values(request))


@router.action(_DATABASES + "/{id}/switch", "owner")
async def switch_database(request: ConsoleRequest, id: str) -> Response:
    return await _change_database(request, id, {"enabled": bool(request.text("enabled"))})


@router.action(_DATABASES + "/{id}/check", "owner")
async def check_database(request: ConsoleRequest, id: str) -> Response:
    return request.render(
        "setup/findings.html", findings=await checks.check_database(request.engine, request.tenant.id, id)
    )
