"""Prometheus metrics. All are read from the database, so any process of any node reports the whole installation."""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from math import inf

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from risiti.features.operations import standbys
from risiti.infra.db import Database, DatabaseDown, Sql
from risiti.infra.logs import log

_BOUNDS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, inf)
_SAVE_SECONDS = 5  # What a killed process had counted since is lost.
_DUE = "FROM jobs WHERE status = 'waiting' AND run_at <= (SELECT at FROM now) GROUP BY kind"
_CONNECTIONS = "JOIN connections ON (connections.tenant_id, id) = (theirs.tenant_id, connection_id) WHERE enabled"

# Each query gives its labels, and then the value. No label names a tenant, or is anything that a tenant typed.
_GAUGES = {
    "jobs_due": ("Jobs that wait for a worker.", f"SELECT kind, count(*) {_DUE}"),
    "jobs_late_seconds": (
        "How long the oldest due job has waited.",
        f"SELECT kind, extract(epoch FROM (SELECT at FROM now) - min(run_at)) {_DUE}",
    ),
    "jobs_running": ("Jobs under way.", "SELECT kind, count(*) FROM jobs WHERE status = 'running' GROUP BY kind"),
    "jobs_dead": (
        "Jobs that wait for a replay.",
        "SELECT kind, count(*) FROM jobs WHERE status = 'dead' GROUP BY kind",
    ),
    "reviews_open": ("What waits for a person.", "SELECT kind, count(*) FROM reviews WHERE status = 'open' GROUP BY 1"),
    "payouts_unknown": (
        "Payouts that may or may not have been paid.",
        "SELECT count(*) FROM payouts WHERE status = 'processing' AND outcome_unknown",
    ),
    "breakers_open": (
        "Connections whose breaker is not closed.",
        f"SELECT provider, count(open_until) FROM breakers AS theirs {_CONNECTIONS} GROUP BY provider",
    ),
    "pulls_behind_seconds": (
        "How far behind the slowest connection's hourly pulls are.",
        f"""SELECT provider, extract(epoch FROM (SELECT at FROM now) - min(pulled_until))
            FROM pull_cursors AS theirs {_CONNECTIONS} GROUP BY provider""",
    ),
    "tenants_held": ("Tenants that send nothing, after a restore.", "SELECT count(held_since) FROM tenants"),
    "tenants_suspended": ("Suspended tenants.", "SELECT count(*) FROM tenants WHERE suspended"),
    "database_standbys": ("Standbys that follow the primary.", standbys.COUNT),
    "database_synchronous": ("1 if a commit waits for a standby.", standbys.COMMITS_WAIT),
    "last_backup_timestamp_seconds": (
        "When `risiti backup` last worked; 0 if never.",
        "SELECT coalesce(extract(epoch FROM backed_up_at), 0) FROM installation",
    ),
}


class RequestCounts:
    """What one process has answered and not yet saved."""

    def __init__(self) -> None:
        self._unsaved: dict[tuple[str, str, int, float], list[float]] = defaultdict(lambda: [0, 0.0])

    def add(self, route: str, method: str, status: int, seconds: float) -> None:
        sums = self._unsaved[route, method, status, _BOUNDS[bisect_left(_BOUNDS, seconds)]]
        sums[0] += 1
        sums[1] += seconds

    async def save(self, db: Sql) -> None:
        """It asks even with nothing to save, so that `require_alone` sees a server that is idle."""
        # Sorted, so that two processes lock the rows in one order.
        saving = sorted((key, tuple(sums)) for key, sums in self._unsaved.items() if sums[0])
        rows = [(*key, *sums) for key, sums in saving]
        await db.execute(
            """INSERT INTO request_counts AS old (route, method, status, within_seconds, requests, seconds)
               SELECT * FROM unnest($1::text[], $2::text[], $3::int[], $4::float8[], $5::bigint[], $6::float8[])
               ON CONFLICT (route, method, status, within_seconds)
               DO UPDATE SET requests = old.requests + excluded.requests, seconds = old.seconds + excluded.seconds""",
            *([row[column] for row in rows] for column in range(6)),
        )
        for key, (requests, seconds) in saving:  # More may have been counted meanwhile.
            sums = self._unsaved[key]
            sums[:] = sums[0] - requests, sums[1] - seconds


@asynccontextmanager
async def counting(db: Database) -> AsyncIterator[RequestCounts]:
    counts, leaving = RequestCounts(), asyncio.Event()

    async def keep_saving() -> None:
        while not leaving.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(leaving.wait(), _SAVE_SECONDS)
            try:
                await counts.save(db)
            except DatabaseDown:
                continue  # They are kept for the next round.
            except Exception:
                log.exception("request_counts_not_saved")

    task = asyncio.create_task(keep_saving())
    try:
        yield counts
    finally:
        leaving.set()
        await task


@dataclass(frozen=True, slots=True)
class _Collected:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def exposition(db: Sql, now: datetime) -> bytes:
    metrics = await _requests(db)
    for name, (meaning, query) in _GAUGES.items():
        rows = await db.fetch(f"WITH now AS (SELECT $1::timestamptz AS at) {query}", now)
        gauge = GaugeMetricFamily(f"risiti_{name}", meaning, labels=list(rows[0].keys())[:-1] if rows else [])
        for *labels, value in (row.values() for row in rows):
            gauge.add_metric(labels, float(value))
        metrics.append(gauge)
    return generate_latest(_Collected(metrics))


async def _requests(db: Sql) -> list[Metric]:
    answered: Counter[tuple[str, str, str]] = Counter()
    within: dict[str, dict[float, int]] = defaultdict(lambda: dict.fromkeys(_BOUNDS, 0))
    seconds: dict[str, float] = defaultdict(float)
    for row in await db.fetch("SELECT * FROM request_counts ORDER BY route, method, status"):
        answered[row["route"], row["method"], str(row["status"])] += row["requests"]
        seconds[row["route"]] += row["seconds"]
        for bound in _BOUNDS[bisect_left(_BOUNDS, row["within_seconds"]) :]:
            within[row["route"]][bound] += row["requests"]
    total = CounterMetricFamily("risiti_requests", "HTTP requests answered.", labels=["route", "method", "status"])
    for labels, count in answered.items():
        total.add_metric(labels, count)
    duration = HistogramMetricFamily("risiti_request_seconds", "How long they took.", labels=["route"])
    for route, buckets in within.items():
        named = [("+Inf" if bound == inf else str(bound), count) for bound, count in buckets.items()]
        duration.add_metric([route], named, seconds[route])
    return [total, duration]
