"""Deletes what has served its purpose, a small batch at a time. The books are never pruned."""

from datetime import datetime, timedelta

from risiti.engine import Engine
from risiti.features.reports import dating, tallies
from risiti.infra.db import Sql
from risiti.outbox import Job, Later, NewJob, enqueue, leaps
from risiti.tenants import tenants

PRUNE_JOB = "installation.prune"
_EVERY = timedelta(hours=1)
_BATCH = 1000  # Milliseconds of work, so that no lock is held for long.
_EXPIRY = {
    "risiti_idempotency_keys": "expires_at",
    "sessions": "expires_at",
    "throttles": "until",
    "uploads": "created_at + interval '1 day'",  # Previews that were never confirmed.
}


async def set_timer(db: Sql, now: datetime) -> None:
    """There is one, which belongs to no tenant."""
    await enqueue(db, [NewJob(tenant_id="", kind=PRUNE_JOB, once="timer", run_at=now + _EVERY, created_at=now)])


async def hourly(engine: Engine, job: Job) -> None:
    # `Later` forgives a failure, so that the timer never dies.
    if not job.failures and not await leaps.is_in_doubt(engine.db, engine.clock.now()):
        await tallies.enqueue_folds(engine.db, engine.clock.now())
        await dating.enqueue_dating(engine.db, engine.clock.now())
        await prune(engine)
    raise Later(engine.clock.now() + _EVERY)


async def prune(engine: Engine) -> dict[str, int]:
    db, now = engine.db, engine.clock.now()
    before = now - timedelta(days=engine.settings.keep_jobs_days)
    counts = {table: await _expired(db, table, expiry, now) for table, expiry in _EXPIRY.items()}
    return counts | {"jobs": sum([await _done_jobs(db, tenant.id, before) for tenant in await tenants.every(db)])}


async def _expired(db: Sql, table: str, expiry: str, now: datetime) -> int:
    count = 0
    while deleted := await db.fetchval(
        f"""WITH gone AS (DELETE FROM {table} WHERE ctid = ANY (ARRAY (
                SELECT ctid FROM {table} WHERE {expiry} <= $1 LIMIT {_BATCH} FOR UPDATE SKIP LOCKED)) RETURNING true)
            SELECT count(*) FROM gone""",
        now,
    ):
        count += deleted
    return count


async def _done_jobs(db: Sql, tenant_id: str, before: datetime) -> int:
    """A dead job stays, to be replayed. So does one with a `once` name, since its row is what prevents a second.

    Ids sort by creation, so this walks the primary key and stops among the young: the outbox pays for no other index.
    """
    count, last = 0, ""
    while True:
        deleted, last, oldest = await db.fetchval(
            f"""WITH batch AS (
                    SELECT id, created_at FROM jobs WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT {_BATCH}
                ), gone AS (
                    DELETE FROM jobs WHERE tenant_id = $1 AND id = ANY (ARRAY (SELECT id FROM batch))
                      AND status = 'done' AND finished_at < $3 AND once IS NULL RETURNING true)
                SELECT ((SELECT count(*) FROM gone), max(id), min(created_at)) FROM batch""",
            *(tenant_id, last, before),
        )
        count += int(deleted)
        if oldest is None or oldest >= before:
            return count
