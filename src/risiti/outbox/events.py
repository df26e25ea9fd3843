"""Events are facts. Publishing one makes a job for each listener, in the same transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import Field

from risiti.db import Insert, Page, Paging, Sql, insert_together, one, page
from risiti.fields import View
from risiti.ids import new_id
from risiti.outbox.jobs import NewJob, queued


@dataclass(slots=True)
class Event:
    tenant_id: str
    type: str
    subject_id: str
    data: dict[str, Any]
    created_at: datetime
    id: str = field(default_factory=lambda: new_id("evt"))


class EventView(View):
    id: str
    type: str
    timestamp: datetime = Field(validation_alias="created_at")
    data: dict[str, Any]


async def publish(tx: Sql, events: Sequence[Event]) -> None:
    await insert_together(tx, *await published(tx, events))


async def published(tx: Sql, events: Sequence[Event], other_jobs: Sequence[NewJob] = ()) -> tuple[Insert, Insert]:
    """The rows for one tenant's events and their jobs. Each such job's subject is its event."""
    query = "SELECT kind, lane, types FROM listeners WHERE tenant_id = $1"
    jobs = [
        job_for(event.tenant_id, event.id, listener["kind"], listener["lane"], event.created_at)
        for listener in (await tx.fetch(query, events[0].tenant_id) if events else ())
        for event in events
        if listener["types"] is None or event.type in listener["types"]
    ]
    return Insert("events", events), queued([*jobs, *other_jobs])


def job_for(tenant_id: str, event_id: str, kind: str, lane: str, now: datetime) -> NewJob:
    return NewJob(tenant_id=tenant_id, kind=kind, lane=lane, subject_id=event_id, run_at=now, created_at=now)


async def listen(tx: Sql, tenant_id: str, kind: str, lane: str, types: Sequence[str] | None) -> None:
    await tx.execute(
        """INSERT INTO listeners (tenant_id, kind, lane, types) VALUES ($1, $2, $3, $4)
           ON CONFLICT (tenant_id, kind, lane) DO UPDATE SET types = excluded.types""",
        *(tenant_id, kind, lane, types),
    )


async def stop_listening(tx: Sql, tenant_id: str, kind: str, lane: str) -> None:
    await tx.execute("DELETE FROM listeners WHERE (tenant_id, kind, lane) = ($1, $2, $3)", tenant_id, kind, lane)


async def get(db: Sql, tenant_id: str, id: str) -> EventView:
    return EventView.model_validate(await one(db, "event", "events", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, type: str | None, subject: str | None) -> Page[EventView]:
    return await page(
        db,
        EventView.model_validate,
        "events",
        tenant_id,
        paging,
        {"type = ?": type, "subject_id = ?": subject},
    )
