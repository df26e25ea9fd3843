from risiti.api.hashing import hashed
from risiti.api.params import TheCaller, TheEngine, ThePage, router_for
from risiti.features.access.mikrotik import checks, routers
from risiti.features.access.mikrotik.routers import (
    Certificate,
    MikrotikAddress,
    MikrotikRouterChange,
    MikrotikRouterView,
    NewMikrotikRouter,
)
from risiti.features.connections.checkup import Checkup
from risiti.infra.db import Page

router = router_for("MikroTik")


@router.post("/mikrotik_routers/certificate")
async def read_mikrotik_certificate(engine: TheEngine, caller: TheCaller, form: MikrotikAddress) -> Certificate:
    """Shows the fingerprint of whatever answers there, for you to confirm. It sends and saves nothing."""
    return await routers.certificate(engine, caller, form)


@router.post("/mikrotik_routers", status_code=201)
@hashed(salted=True)
async def create_mikrotik_router(engine: TheEngine, caller: TheCaller, form: NewMikrotikRouter) -> MikrotikRouterView:
    """For a router without RADIUS. Logs in at once, and then writes the login of every subscription."""
    return await routers.create(engine, caller, form)


@router.get("/mikrotik_routers")
async def list_mikrotik_routers(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[MikrotikRouterView]:
    return await routers.find(engine.db, caller.tenant.id, paging)


@router.get("/mikrotik_routers/{id}")
async def get_mikrotik_router(engine: TheEngine, caller: TheCaller, id: str) -> MikrotikRouterView:
    return await routers.get(engine.db, caller.tenant.id, id)


@router.patch("/mikrotik_routers/{id}")
async def change_mikrotik_router(
    engine: TheEngine, caller: TheCaller, id: str, form: MikrotikRouterChange
) -> MikrotikRouterView:
    """Any change, even an empty one, writes every login again."""
    return await routers.change(engine, caller, id, form)


@router.post("/mikrotik_routers/{id}/check")
async def check_mikrotik_router(engine: TheEngine, caller: TheCaller, id: str) -> Checkup:
    """Adds a disabled secret and removes it, and looks for the plans' profiles and the walled garden's rule."""
    return Checkup.of(await checks.check(engine, caller.tenant.id, id))
