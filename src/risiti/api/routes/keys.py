from risiti.api.params import TheCaller, TheEngine, ThePage, router_for
from risiti.infra.db import Page
from risiti.tenants import keys
from risiti.tenants.keys import IssuedKey, KeyView, NewKey, Rotation

router = router_for("API keys")


@router.post("/keys", status_code=201)
async def create_key(engine: TheEngine, caller: TheCaller, form: NewKey | None = None) -> IssuedKey:
    return await keys.issue(engine.db, caller, form or NewKey(), engine.clock.now())


@router.get("/keys")
async def list_keys(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[KeyView]:
    return await keys.find(engine.db, caller.tenant.id, paging)


@router.get("/keys/{id}")
async def get_key(engine: TheEngine, caller: TheCaller, id: str) -> KeyView:
    return await keys.get(engine.db, caller.tenant.id, id)


@router.post("/keys/{id}/rotate", status_code=201)
async def rotate_key(engine: TheEngine, caller: TheCaller, id: str, form: Rotation | None = None) -> IssuedKey:
    return await keys.rotate(engine.db, caller, id, form or Rotation(), engine.clock.now())


@router.post("/keys/{id}/revoke")
async def revoke_key(engine: TheEngine, caller: TheCaller, id: str) -> KeyView:
    return await keys.revoke(engine.db, caller, id, engine.clock.now())
