"""Each node writes one row every second, which shows afterwards what happened to the service.

A gap in its time is an outage, whatever the cause, and that time is pulled. A fall in its count is a failover to a
standby that lagged, and the tenants are held as after a restore.
"""

import random
from contextlib import AbstractAsyncContextManager
from datetime import datetime, timedelta

from risiti.engine import Engine
from risiti.features.operations import holds
from risiti.features.reconciliation import gaps
from risiti.infra.logs import log
from risiti.infra.repeating import every_second
from risiti.outbox import Job, NewJob, enqueue
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS
from risiti.tenants import restores

PULL_JOB = "installation.pull_outage"
_SHORTEST = timedelta(seconds=3)
_LONGEST = timedelta(hours=1)  # After a longer one, every hourly pull is due anyway.
_PULLS_AFTER_SECONDS = (10, 60)  # A provider's list lags a little, and a host's pulls should not all start at once.


def watching(engine: Engine) -> AbstractAsyncContextManager[None]:
    """For as long as this process takes notices."""
    written = 0

    async def beat_again() -> None:
        nonlocal written
        written = await beat(engine, written)

    return every_second(beat_again, "beat_failed")


async def beat(engine: Engine, written: int = 0) -> int:
    """Gives the count that it has committed. `written` is what it gave last time."""
    async with engine.db.transaction() as tx:
        # Of several nodes that come back together, the lock lets one see what happened.
        last = await tx.fetchrow("SELECT now() - served_at AS gap, beats FROM service FOR NO KEY UPDATE")
        gap, has_gone_back = (last["gap"], last["beats"] < written) if last else (timedelta(), False)
        now = engine.clock.now()
        if has_gone_back:
            await restores.note(tx, min(now - gap, now))
        if _SHORTEST <= gap < _LONGEST:
            since = {"since": (now - gap).isoformat()}
            await enqueue(tx, [NewJob(tenant_id="", kind=PULL_JOB, payload=since, run_at=now, created_at=now)])
        (this,) = await tx.fetch(
            """INSERT INTO service AS old (served_at) VALUES (clock_timestamp()) ON CONFLICT (only_row)
               DO UPDATE SET served_at = excluded.served_at, beats = greatest(old.beats, $1) + 1
               RETURNING beats, host(inet_server_addr()) AS server""",
            written,
        )
        if has_gone_back:
            await holds.place_in(engine, tx)
    if has_gone_back:
        log.error("database_lost_commits", said="Every tenant is held. Restart each node, and see `risiti hold list`.")
    if gap >= _SHORTEST:
        log.warning("service_resumed", after_seconds=round(gap.total_seconds()), database=this["server"])
    return int(this["beats"])


async def pull_everywhere(engine: Engine, job: Job) -> str:
    connections = await engine.db.fetch(
        "SELECT tenant_id, id FROM connections WHERE enabled AND provider = ANY ($1)",
        [name for name, rail in RAILS.items() if issubclass(rail, Lists) and not rail.resends_notices],
    )
    now = engine.clock.now()
    since = min(datetime.fromisoformat(job.payload["since"]), now)
    for tenant_id, id in connections:
        at = now + timedelta(seconds=random.uniform(*_PULLS_AFTER_SECONDS))
        await gaps.want_pull(engine, tenant_id, id, since, at)
    return f"Connections to pull: {len(connections)}."
