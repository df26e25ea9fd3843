"""Jobs that have failed and not worked since, and whether any worker is there to run them."""

from datetime import datetime, timedelta

from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Sql
from risiti.outbox import wakeups

# As in the index `jobs_failed`.
FAILED = "(status = 'dead' OR (failing_since IS NOT NULL AND status <> 'done'))"

BEAT_EVERY = timedelta(seconds=10)
_MISSED_AFTER = timedelta(seconds=45)  # Long enough for a restart.


async def replay_all(db: Database, actor: Actor, now: datetime) -> int:
    """Runs every failed job now, with a fresh set of attempts. Returns how many."""
    async with db.transaction() as tx:
        count: int = await tx.fetchval(
            f"""WITH replayed AS (
                    UPDATE jobs SET status = 'waiting', run_at = $2, failures = 0, finished_at = NULL
                    WHERE tenant_id = $1 AND {FAILED} AND status <> 'running' RETURNING true)
                SELECT count(*) FROM replayed""",
            *(actor.tenant_id, now),
        )
        tx.notify(wakeups.EVERY_LANE)
        await audit.write(tx, actor, now, actor.tenant_id, "replayed", f"Failed jobs: {count}.")
    return count


async def beat(db: Sql, now: datetime) -> None:
    await db.execute("UPDATE clock SET worker_seen_at = $1", now)


async def no_worker_since(db: Sql, now: datetime, if_never: datetime) -> datetime | None:
    seen_at = await db.fetchval("SELECT worker_seen_at FROM clock") or if_never
    return seen_at if now - seen_at > _MISSED_AFTER else None
