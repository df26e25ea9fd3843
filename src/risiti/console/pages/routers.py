"""The RADIUS database that says who may log in, and the routers that hold open sessions."""

from typing import Any

from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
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
async def listing(visit: Visit) -> Response:
    found = (await databases.find(visit.db, visit.tenant.id, Paging(1))).data
    return visit.render(
        "setup/routers.html",
        page=await routers.find(visit.db, visit.tenant.id, visit.paging),
        database=found[0] if found else None,
        router_form=_ROUTER,
        database_form=_DATABASE,
    )


@router.action(_PATH, "owner")
async def create(visit: Visit) -> Response:
    made = await routers.create(visit.engine, visit.caller, _ROUTER.parse(visit))
    return visit.done("The router is saved. Now run its check.", f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "owner")
async def show(visit: Visit, id: str) -> Response:
    found = await routers.get(visit.db, visit.tenant.id, id)
    return visit.render("setup/router.html", title=found.name, form=_ROUTER, stored=found.model_dump())


async def _change(visit: Visit, id: str, values: dict[str, Any]) -> Response:
    await routers.change(visit.engine, visit.caller, id, parse(RouterChange, values))
    return visit.done("Saved.")


@router.action(_PATH + "/{id}", "owner")
async def change(visit: Visit, id: str) -> Response:
    return await _change(visit, id, _ROUTER.values(visit))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(visit: Visit, id: str) -> Response:
    return await _change(visit, id, {"enabled": bool(visit.text("enabled"))})


@router.action(_PATH + "/{id}/check", "owner")
async def check(visit: Visit, id: str) -> Response:
    return visit.render("setup/findings.html", findings=await checks.check_router(visit.engine, visit.tenant.id, id))


@router.action(_DATABASES, "owner")
async def create_database(visit: Visit) -> Response:
    await databases.create(visit.engine, visit.caller, _DATABASE.parse(visit))
    return visit.done("The database is connected, and the logins are being written.")


@router.page(_DATABASES + "/{id}", "owner")
async def show_database(visit: Visit, id: str) -> Response:
    found = await databases.get(visit.db, visit.tenant.id, id)
    return visit.render("setup/router.html", title="RADIUS database", form=_DATABASE, stored=found.model_dump())


async def _change_database(visit: Visit, id: str, values: dict[str, Any]) -> Response:
    await databases.change(visit.engine, visit.caller, id, parse(RadiusDatabaseChange, values))
    return visit.done("Saved.")


@router.action(_DATABASES + "/{id}", "owner")
async def change_database(visit: Visit, id: str) -> Response:
    return await _change_database(visit, id, _DATABASE.values(visit))


@router.action(_DATABASES + "/{id}/switch", "owner")
async def switch_database(visit: Visit, id: str) -> Response:
    return await _change_database(visit, id, {"enabled": bool(visit.text("enabled"))})


@router.action(_DATABASES + "/{id}/check", "owner")
async def check_database(visit: Visit, id: str) -> Response:
    return visit.render("setup/findings.html", findings=await checks.check_database(visit.engine, visit.tenant.id, id))
