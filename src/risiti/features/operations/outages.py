"""Notices each time in which no node could book a notice, whatever the cause, and has that time pulled."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from risiti.engine import Engine
from risiti.features.reconciliation import gaps
from risiti.infra.db import DatabaseDown
from risiti.infra.logs import log
from risiti.outbox import Job, NewJob, enqueue
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS

PULL_JOB = "installation.pull_outage"
_BEAT_SECONDS = 1
_SHORTEST = timedelta(seconds=3)
_LONGEST = timedelta(hours=1)  # After a longer one, every hourly pull is due anyway.
_PULLS_AFTER_SECONDS = (10, 60)  # A provider's list lags a little, and a host's pulls should not all start at once.


@asynccontextmanager
async def watching(engine: Engine) -> AsyncIterator[None]:
    """For as long as this process takes notices."""

    async def keep_beating() -> None:
        while True:
            try:
                await beat(engine)
            except DatabaseDown:
                pass
            except Exception:
                log.exception("beat_failed")
            await asyncio.sleep(_BEAT_SECONDS)

    task = asyncio.create_task(keep_beating())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def beat(engine: Engine) -> None:
    async with engine.db.transaction() as tx:
        # Of several nodes that come back together, the lock lets one see the gap.
        gap = await tx.fetchval("SELECT now() - served_at FROM service FOR NO KEY UPDATE")
        server = await tx.fetchval(
            """INSERT INTO service (served_at) VALUES (clock_timestamp())
               ON CONFLICT (only_row) DO UPDATE SET served_at = excluded.served_at RETURNING host(inet_server_addr())"""
        )
        if gap is None or gap < _SHORTEST:
            return
        now = engine.clock.now()
        if gap < _LONGEST:
            since = {"since": (now - gap).isoformat()}
            await enqueue(tx, [NewJob(tenant_id="", kind=PULL_JOB, payload=since, run_at=now, created_at=now)])
    log.warning("service_resumed", after_seconds=round(gap.total_seconds()), database=server)


async def pull_everywhere(engine: Engine, job: Job) -> str:
    connections = await engine.db.fetch(
        "SELECT tenant_id, id FROM connections WHERE enabled AND provider = ANY ($1)",
        [name for name, rail in RAILS.items() if issubclass(rail, Lists)],
    )
    now = engine.clock.now()
    since = min(datetime.fromisoformat(job.payload["since"]), now)
    for tenant_id, id in connections:
        at = now + timedelta(seconds=random.uniform(*_PULLS_AFTER_SECONDS))
        await gaps.want_pull(engine, tenant_id, id, since, at)
    return f"Connections to pull: {len(connections)}."
