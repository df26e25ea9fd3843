from risiti.api.hashing import hashed
from risiti.api.params import TheCaller, TheEngine, ThePage, router_for
from risiti.features.access import checks, databases, passwords, routers
from risiti.features.access.databases import NewRadiusDatabase, RadiusDatabaseChange, RadiusDatabaseView
from risiti.features.access.passwords import NewPassword, PasswordSet
from risiti.features.access.routers import NewRouter, RouterChange, RouterView
from risiti.features.connections.checkup import Checkup
from risiti.infra.db import Page

router = router_for("RADIUS")


@router.post("/radius_databases", status_code=201)
@hashed(salted=True)
async def create_radius_database(engine: TheEngine, caller: TheCaller, form: NewRadiusDatabase) -> RadiusDatabaseView:
    """Connects at once, and then writes the login of every subscription. A tenant has one."""
    return await databases.create(engine, caller, form)


@router.get("/radius_databases")
async def list_radius_databases(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[RadiusDatabaseView]:
    return await databases.find(engine.db, caller.tenant.id, paging)


@router.get("/radius_databases/{id}")
async def get_radius_database(engine: TheEngine, caller: TheCaller, id: str) -> RadiusDatabaseView:
    return await databases.get(engine.db, caller.tenant.id, id)


@router.patch("/radius_databases/{id}")
async def change_radius_database(
    engine: TheEngine, caller: TheCaller, id: str, form: RadiusDatabaseChange
) -> RadiusDatabaseView:
    """Any change, even an empty one, writes every login again unless the database is disabled."""
    return await databases.change(engine, caller, id, form)


@router.post("/radius_databases/{id}/check")
async def check_radius_database(engine: TheEngine, caller: TheCaller, id: str) -> Checkup:
    return Checkup.of(await checks.check_database(engine, caller.tenant.id, id))


@router.post("/routers", status_code=201)
@hashed(salted=True)
async def create_router(engine: TheEngine, caller: TheCaller, form: NewRouter) -> RouterView:
    return await routers.create(engine, caller, form)


@router.get("/routers")
async def list_routers(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[RouterView]:
    return await routers.find(engine.db, caller.tenant.id, paging)


@router.get("/routers/{id}")
async def get_router(engine: TheEngine, caller: TheCaller, id: str) -> RouterView:
    return await routers.get(engine.db, caller.tenant.id, id)


@router.patch("/routers/{id}")
async def change_router(engine: TheEngine, caller: TheCaller, id: str, form: RouterChange) -> RouterView:
    return await routers.change(engine, caller, id, form)


@router.post("/routers/{id}/check")
async def check_router(engine: TheEngine, caller: TheCaller, id: str) -> Checkup:
    """Asks the router to disconnect a session that does not exist."""
    return Checkup.of(await checks.check_router(engine, caller.tenant.id, id))


@router.post("/subscriptions/{id}/password")
@hashed(salted=True)
async def set_radius_password(engine: TheEngine, caller: TheCaller, id: str, form: NewPassword) -> PasswordSet:
    """Replaces the password of the subscription's login. Open sessions go on."""
    return await passwords.set_password(engine, caller, id, form)
