from pydantic import BaseModel

from risiti.api.params import TheCaller, TheEngine, router_for
from risiti.features.operations import attention
from risiti.outbox import failures
from risiti.tenants.attention import Item

router = router_for("Attention")


class Attention(BaseModel):
    data: list[Item]
    next_cursor: None = None


class Replayed(BaseModel):
    count: int


@router.get("/attention")
async def list_attention(engine: TheEngine, caller: TheCaller) -> Attention:
    """All that needs a person now, the most urgent first, on one page. An item leaves when its trouble is mended."""
    return Attention(data=await attention.of_tenant(engine.db, caller.tenant.id, engine.clock.now()))


@router.post("/jobs/replay")
async def replay_failed_jobs(engine: TheEngine, caller: TheCaller) -> Replayed:
    """Runs every job now that is dead, or has failed and waits for its next try."""
    return Replayed(count=await failures.replay_all(engine.db, caller.actor, engine.clock.now()))
