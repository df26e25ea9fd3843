"""Adding, showing and replaying jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from risiti.common.fields import View
from risiti.common.ids import new_id
from risiti.errors import Conflict
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Insert, Page, Paging, Sql, insert_together, one, page, unnested
from risiti.outbox import wakeups
from risiti.outbox.handler import Job, LeaseLost
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import move_dates

_UNDER_WAY_FOR = timedelta(seconds=10)  # Far longer than a job takes from reading the time to its commit.
_LONGEST_BACKOFF = timedelta(days=2)  # More than any handler's.
Status = Literal["waiting", "running", "done", "dead"]


@dataclass(slots=True, kw_only=True)
class NewJob:
    tenant_id: str
    kind: str
    lane: str = ""
    subject_id: str | None = None
    once: str | None = None
    payload: dict[str, Any] = field(default_factory=dict)
    run_at: datetime
    created_at: datetime
    id: str = field(default_factory=lambda: new_id("job"))


class Attempt(View):
    at: datetime
    ok: bool
    note: str | None


class JobView(View):
    id: str
    kind: str
    lane: str
    subject: str | None = Field(validation_alias="subject_id")
    status: Status
    failures: int
    history: list[Attempt]
    run_at: datetime
    created_at: datetime
    finished_at: datetime | None


def queued(jobs: Sequence[NewJob]) -> Insert:
    due = {(job.tenant_id, job.kind, job.lane, job.run_at) for job in jobs}
    unless_queued = "ON CONFLICT (tenant_id, kind, once) WHERE once IS NOT NULL DO NOTHING"
    return Insert("jobs", jobs, unless_queued, [wakeups.about(*each) for each in due])


async def enqueue(tx: Sql, jobs: Sequence[NewJob]) -> None:
    await insert_together(tx, queued(jobs))


async def finish(tx: Sql, job: Job, now: datetime, note: str | None = None) -> None:
    """Completes a job in the transaction of its effect, so that both happen or neither does."""
    await finish_all(tx, [job], now, note)


async def finish_all(tx: Sql, jobs: Sequence[Job], now: datetime, note: str | None = None) -> None:
    """Raises `LeaseLost` if another worker has any of them. It locks them in the same order as `leases.renew`."""
    # It spells 'running' the long way, so that the planner keeps to the primary key.
    status = await tx.execute(
        f"""UPDATE jobs SET status = 'done', finished_at = $4, history = history || $5::jsonb
            FROM {unnested(("text", "text", "int"))} AS mine(tenant_id, id, attempt)
            WHERE (jobs.tenant_id, jobs.id, jobs.attempt) = (mine.tenant_id, mine.id, mine.attempt)
              AND jobs.finished_at IS NULL AND jobs.status <> 'waiting'""",
        *zip(*((job.tenant_id, job.id, job.attempt) for job in sorted(jobs, key=lambda job: job.id)), strict=True),
        *(now, [{"at": now, "ok": True, "note": note}]),
    )
    if int(status.split()[-1]) < len(jobs):
        raise LeaseLost


async def require_lease(tx: Sql, job: Job) -> None:
    """For a job that commits more than once. Call it after the write, to undo that if another worker has the job."""
    attempt = await tx.fetchval("SELECT attempt FROM jobs WHERE tenant_id = $1 AND id = $2", job.tenant_id, job.id)
    if attempt != job.attempt:
        raise LeaseLost


async def make_due(tx: Sql, tenant_id: str, kind: str, now: datetime) -> None:
    """Has a tenant's waiting jobs of one kind run now."""
    await tx.execute(
        "UPDATE jobs SET run_at = $3 WHERE tenant_id = $1 AND kind = $2 AND status = 'waiting' AND run_at > $3",
        *(tenant_id, kind, now),
    )
    tx.notify(wakeups.EVERY_LANE)


async def get(db: Sql, tenant_id: str, id: str) -> JobView:
    return JobView.model_validate(await one(db, "job", "jobs", tenant_id, id))


async def find(
    db: Sql, tenant_id: str, paging: Paging, status: Status | None, kind: str | None, subject: str | None
) -> Page[JobView]:
    where = {"status = ?": status, "kind = ?": kind, "subject_id = ?": subject}
    return await page(db, JobView.model_validate, "jobs", tenant_id, paging, where)


async def replay(db: Database, actor: Actor, id: str, now: datetime) -> JobView:
    """Runs a dead or waiting job now, with a fresh set of attempts."""
    async with db.transaction() as tx:
        job = await one(tx, "job", "jobs", actor.tenant_id, id, "FOR NO KEY UPDATE")
        if job["status"] == "done":
            raise Conflict("That job is done, and running it again could repeat its effect.")
        if job["status"] != "running":
            await tx.execute(
                """UPDATE jobs SET status = 'waiting', run_at = $3, failures = 0, finished_at = NULL
                   WHERE tenant_id = $1 AND id = $2""",
                *(actor.tenant_id, id, now),
            )
            tx.notify(wakeups.EVERY_LANE)
            await audit.write(tx, actor, now, id, "replayed")
        return await get(tx, actor.tenant_id, id)


async def rewind(tx: Sql, leap: Leap, reopened_kinds: Sequence[str]) -> None:
    """After the clock was ahead: makes due every job whose time it may have set. Any job may safely run early."""
    now, future = leap.now, leap.future
    # A job that is backing off is spared unless its last failure lies in the future, or it would lose an attempt.
    await tx.execute(
        """UPDATE jobs SET run_at = $1 WHERE status = 'waiting' AND run_at > $2 AND (created_at > $2 OR (
               attempt > 0 AND (failures = 0 OR (history -> -1 ->> 'at')::timestamptz > $2 OR run_at > $3)))""",
        *(now, future, now + _LONGEST_BACKOFF),
    )
    # A living worker renews its leases before these end.
    await tx.execute("UPDATE jobs SET run_at = $1 WHERE status = 'running' AND run_at > $1", future)
    # One that was under way as the clock came back decided by the wrong time, and ended by the right one.
    await tx.execute(
        """UPDATE jobs SET status = 'waiting', run_at = $1, failures = 0, finished_at = NULL
           WHERE kind = ANY ($3) AND (finished_at > $2 OR finished_at BETWEEN $4 AND $5)""",
        *(now, future, reopened_kinds, leap.began_at - _UNDER_WAY_FOR, leap.noticed_at + _UNDER_WAY_FOR),
    )
    await move_dates(tx, "jobs", leap, "created_at", "finished_at", "failing_since")
    tx.notify(wakeups.EVERY_LANE)


async def count_waiting(db: Sql, tenant_id: str, lane: str) -> int:
    query = "SELECT count(*) FROM jobs WHERE tenant_id = $1 AND lane = $2 AND status = 'waiting'"
    return int(await db.fetchval(query, tenant_id, lane))
