"""A running balance that rises by more than a payment hints at a lost callback. The hint only starts a pull."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from risiti.engine import Engine
from risiti.features.reconciliation import pulls
from risiti.outbox import Job, NewJob, enqueue
from risiti.rails.calls import ProviderError

PULL_JOB = "connection.pull_gap"
_BETWEEN_PULLS = timedelta(minutes=1)
_OVERTAKEN_BY = timedelta(seconds=2)  # The job also serves confirmations that are a little older than its own.
_LOOKS_BACK = timedelta(hours=48)
_MOST_ROWS = 5000  # More than a shortcode takes in the few seconds that one job covers.
_ROW = "(tenant_id, connection_id) = ($1, $2)"


class Move(NamedTuple):
    at: datetime
    minor: int
    """Negative for money out."""
    balance_minor: int | None


def first_gap(moves: Sequence[Move], since: datetime) -> datetime | None:
    """The time of the last confirmation before the first rise that no booked money explains, from `since` on.

    Within one second, the balance gives the order. A fall proves nothing: it is a fee or a sweep.
    """
    points = sorted(
        (each.at, each.balance_minor, each.minor) for each in moves if each.balance_minor is not None and each.minor > 0
    )
    others = sorted((each.at, each.minor) for each in moves if each.balance_minor is None)
    for (start, before, _), (end, after, minor) in pairwise(points):
        rise = after - minor - before
        if others:
            rise -= sum(each for at, each in others if start < at < end)
            # One that shares a second with a confirmation may be on either side of it, and explains one rise at most.
            edge = [each for each in others if each[0] in (start, end) and each[1] > 0] if rise > 0 else []
            for other in sorted(edge, key=lambda each: each[1] != rise):
                if rise > 0:
                    rise -= other[1]
                    others.remove(other)
        if rise > 0 and end >= since:
            return start
    return None


async def find(engine: Engine, job: Job) -> str | None:
    key, since = (job.tenant_id, job.lane), datetime.fromisoformat(job.payload["paid_at"]) - _OVERTAKEN_BY
    rows = await engine.db.fetch(
        """SELECT occurred_at, CASE direction WHEN 'in' THEN amount_minor ELSE -amount_minor END, balance_after_minor
           FROM receipts WHERE tenant_id = $1 AND connection_id = $2 AND merged_into IS NULL
             AND occurred_at >= coalesce(
               (SELECT occurred_at FROM receipts
                WHERE tenant_id = $1 AND occurred_at < $3 AND occurred_at > $4
                  AND connection_id = $2 AND balance_after_minor IS NOT NULL ORDER BY occurred_at DESC LIMIT 1), $3)
           ORDER BY occurred_at LIMIT $5""",
        *(*key, since, since - _LOOKS_BACK, _MOST_ROWS),
    )
    moves = [Move(*row.values()) for row in rows]
    if len(moves) == _MOST_ROWS:  # Its last second is cut short, which would look like gaps.
        moves = [each for each in moves if each.at < moves[-1].at]
    if (start := first_gap(moves, since)) is None:
        return None
    await want_pull(engine, *key, start, engine.clock.now())
    return "The running balance has a gap."


async def want_pull(engine: Engine, tenant_id: str, connection_id: str, start: datetime, at: datetime) -> None:
    """At most one pull waits, and it covers every gap that is found meanwhile."""
    key, now = (tenant_id, connection_id), engine.clock.now()
    async with engine.db.transaction() as tx:
        await tx.execute("INSERT INTO gap_pulls VALUES ($1, $2) ON CONFLICT DO NOTHING", *key)
        ((waiting, pulled_at),) = await tx.fetch(
            f"SELECT wanted_from, pulled_at FROM gap_pulls WHERE {_ROW} FOR NO KEY UPDATE", *key
        )
        await tx.execute(f"UPDATE gap_pulls SET wanted_from = least(wanted_from, $3) WHERE {_ROW}", *key, start)
        if waiting is None:
            run_at = max(at, min(pulled_at, now) + _BETWEEN_PULLS) if pulled_at else at
            await enqueue(
                tx, [NewJob(tenant_id=tenant_id, kind=PULL_JOB, lane=connection_id, run_at=run_at, created_at=now)]
            )


async def pull(engine: Engine, job: Job) -> str:
    """It is tried once. The hourly pull finds whatever this one misses."""
    start = await engine.db.fetchval(
        f"""UPDATE gap_pulls SET wanted_from = NULL, pulled_at = $3
            FROM (SELECT wanted_from AS start FROM gap_pulls WHERE {_ROW} FOR NO KEY UPDATE) AS old
            WHERE {_ROW} RETURNING start""",
        *(job.tenant_id, job.lane, engine.clock.now()),
    )
    connection = await engine.connections.by_id(job.lane)
    if start is None or not connection.enabled:
        return "Nothing was pulled."
    try:
        report = await pulls.from_then_on(engine, connection, start)
    except ProviderError as error:
        return f"The pull failed: {error}"
    return f"Found {report.found.count}."
