"""Subscribers whom the earlier system had moved to a slow plan for the unpaid.

Writing their logins would give them the full speed for nothing, and refusing them would be a cut-off by surprise. So
each keeps its old rows until it pays or is shut out.
"""

from risiti import outbox
from risiti.engine import Engine
from risiti.features.access import recording
from risiti.features.takeover import network, store
from risiti.features.takeover.store import TakenLogin
from risiti.infra.db import Sql
from risiti.tenants.keys import Caller

UNPARK_JOB = "takeover.unpark"


async def watch(tx: Sql, tenant_id: str) -> None:
    await outbox.listen(tx, tenant_id, UNPARK_JOB, "", ["subscription.access_changed"])


async def unpark(engine: Engine, caller: Caller) -> str:
    """It writes all that are due, so after a wave of cut-offs the first job does the work of the others."""
    db, tenant_id = engine.db, caller.tenant.id
    if not await _due(db, tenant_id):
        return "Nobody has left the plan for the unpaid."
    async with store.alone(db, tenant_id):
        return f"Logins taken off the plan for the unpaid: {await write_due(engine, caller)}."


async def write_due(engine: Engine, caller: Caller) -> int:
    """For a caller that has the take-overs' lock."""
    db, tenant_id = engine.db, caller.tenant.id
    if not (due := await _due(db, tenant_id)):
        return 0
    theirs, logins = await network.of_tenant(engine, caller.tenant), [each.login for each in due]
    for id in sorted({each.takeover_id for each in due}):
        first = await store.snapshot_of(engine, tenant_id, id)
        await theirs.write([each for each in due if each.takeover_id == id], first)
    async with db.transaction() as tx:
        await store.stop_waiting(tx, tenant_id, logins)
        now, ids = engine.clock.now(), await store.subscriptions_of(tx, tenant_id, logins)
        await outbox.enqueue(tx, [recording.login_job(tenant_id, id, now, now) for id in ids])
        if not await store.waiting(tx, tenant_id, "unpaid"):
            await stop_watching(tx, tenant_id)
    return len(due)


async def stop_watching(tx: Sql, tenant_id: str) -> None:
    await outbox.stop_listening(tx, tenant_id, UNPARK_JOB, "")


async def _due(db: Sql, tenant_id: str) -> list[TakenLogin]:
    waiting = await store.waiting(db, tenant_id, "unpaid")
    rows = await db.fetch(
        """SELECT login FROM wanted_access
           WHERE tenant_id = $1 AND login = ANY ($2) AND may_log_in AND status = 'expired'""",
        *(tenant_id, [each.login for each in waiting]),
    )
    still_parked = {row["login"] for row in rows}
    return [each for each in waiting if each.login not in still_parked]
