"""The worker's statements. Whatever touches a running job matches its attempt, which fences off a stale worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from risiti.infra.db import Sql, columns, unnested
from risiti.outbox.handler import Job, Lane
from risiti.outbox.jobs import Status

_REAP_AT_ONCE = 1000
_HISTORY_KEPT = 50
_FENCE = ("text", "text", "int")


@dataclass(frozen=True, slots=True)
class Ending:
    job: Job
    status: Status
    run_at: datetime
    failures: int
    history: dict[str, Any] | None


async def lanes(db: Sql, until: datetime) -> dict[Lane, datetime]:
    """The lanes whose first job is due by then, and when. It hops from lane to lane, so a backlog costs nothing."""
    rows = await db.fetch(
        """WITH RECURSIVE heads AS (
               (SELECT tenant_id, kind, lane, run_at FROM jobs WHERE status = 'waiting'
                ORDER BY tenant_id, kind, lane, run_at LIMIT 1)
               UNION ALL
               SELECT next.* FROM heads, LATERAL (
                   SELECT tenant_id, kind, lane, run_at FROM jobs
                   WHERE status = 'waiting' AND (tenant_id, kind, lane) > (heads.tenant_id, heads.kind, heads.lane)
                   ORDER BY tenant_id, kind, lane, run_at LIMIT 1) AS next)
           SELECT * FROM heads WHERE run_at <= $1""",
        until,
    )
    return {Lane(row["tenant_id"], row["kind"], row["lane"]): row["run_at"] for row in rows}


async def claim(db: Sql, shares: Mapping[Lane, int], now: datetime, until: datetime) -> list[Job]:
    rows = await db.fetch(
        f"""UPDATE jobs SET status = 'running', attempt = attempt + 1, run_at = $6
            WHERE ctid = ANY (ARRAY (
                SELECT due.ctid
                FROM {unnested(("text", "text", "text", "int"))} AS share(tenant_id, kind, lane, size),
                LATERAL (
                    SELECT ctid FROM jobs
                    WHERE status = 'waiting' AND run_at <= $5
                      AND (tenant_id, kind, lane) = (share.tenant_id, share.kind, share.lane)
                    ORDER BY run_at LIMIT share.size FOR UPDATE SKIP LOCKED) AS due))
            RETURNING {columns(Job)}""",
        *zip(*shares, strict=True),
        list(shares.values()),
        now,
        until,
    )
    return sorted((Job(**row) for row in rows), key=lambda job: job.id)


# The two statements below spell 'running' the long way, so that the planner keeps to the primary key.
def _fences(jobs: Sequence[Job]) -> tuple[list[str], list[str], list[int]]:
    return [job.tenant_id for job in jobs], [job.id for job in jobs], [job.attempt for job in jobs]


async def renew(db: Sql, jobs: Sequence[Job], until: datetime) -> None:
    await db.execute(
        f"""UPDATE jobs SET run_at = $4
           FROM {unnested(_FENCE)} AS mine(tenant_id, id, attempt)
           WHERE (jobs.tenant_id, jobs.id, jobs.attempt) = (mine.tenant_id, mine.id, mine.attempt)
             AND jobs.finished_at IS NULL AND jobs.status <> 'waiting'""",
        *_fences(sorted(jobs, key=lambda job: job.id)),  # As `finish_all` does, or the two could deadlock.
        until,
    )


async def end(db: Sql, endings: Sequence[Ending], now: datetime) -> None:
    await db.execute(
        f"""UPDATE jobs SET
                status = mine.status, run_at = mine.run_at, failures = mine.failures,
                finished_at = CASE WHEN mine.status <> 'waiting' THEN $8::timestamptz END,
                failing_since = CASE WHEN mine.failures > 0 THEN coalesce(jobs.failing_since, $8) END,
                history = CASE WHEN mine.history IS NULL THEN jobs.history
                               ELSE (jobs.history - {-_HISTORY_KEPT}) || mine.history END
            FROM {unnested((*_FENCE, "text", "timestamptz", "int", "jsonb"))}
                AS mine(tenant_id, id, attempt, status, run_at, failures, history)
            WHERE (jobs.tenant_id, jobs.id, jobs.attempt) = (mine.tenant_id, mine.id, mine.attempt)
              AND jobs.finished_at IS NULL AND jobs.status <> 'waiting'""",
        *_fences([ending.job for ending in endings]),
        [ending.status for ending in endings],
        [ending.run_at for ending in endings],
        [ending.failures for ending in endings],
        [ending.history for ending in endings],
        now,
    )


async def expired(tx: Sql, kinds: Sequence[str], now: datetime) -> list[Job]:
    rows = await tx.fetch(
        f"""SELECT {columns(Job)} FROM jobs WHERE status = 'running' AND run_at < $1 AND kind = ANY ($2)
            LIMIT {_REAP_AT_ONCE} FOR UPDATE SKIP LOCKED""",
        now,
        kinds,
    )
    return [Job(**row) for row in rows]
