"""An event says that something happened. Publishing it makes a job for each listener, in the same transaction.

A publisher shares its tenant's listeners lock from reading them until it commits, and `listen` takes that lock alone.
So an event either commits before a new listener does, or sees it. In the order of locks, this one comes after rows.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import Field

from risiti.common.fields import View
from risiti.common.ids import derived_token, new_id
from risiti.errors import Unavailable
from risiti.infra.db import Insert, Lookup, Page, Paging, Sql, by, insert_together, lock_id, look_up, one, page
from risiti.outbox.event_types import EVENT_TYPES
from risiti.outbox.jobs import NewJob, queued

# About ten seconds in all. Only a long transaction that has published, such as an import's, makes a try fail.
_LOCK_TRIES = 20
_LOCK_PAUSE_SECONDS = 0.25
_IS_LISTENING = "SELECT types IS NOT DISTINCT FROM $4 FROM listeners WHERE (tenant_id, kind, lane) = ($1, $2, $3)"


@dataclass(slots=True)
class Event:
    tenant_id: str
    type: str
    subject_id: str
    data: dict[str, Any]
    created_at: datetime
    id: str = field(default_factory=lambda: new_id("evt"))
    position: str | None = None
    """Its place in the order of events, for one whose id is derived and so does not sort by time."""

    def __post_init__(self) -> None:
        if self.type not in EVENT_TYPES:
            raise ValueError(f"The event type {self.type} is not listed in event_types.py.")

    def name_after(self, fact: Sequence[str]) -> None:
        """Derives its id from the fact. If a restore loses it and it is published again, the id is the same."""
        self.position, self.id = self.id, f"evt_{derived_token(self.tenant_id, self.type, *fact)}"


class EventView(View):
    id: str
    type: str
    timestamp: datetime = Field(validation_alias="created_at")
    data: dict[str, Any]


async def publish(tx: Sql, events: Sequence[Event]) -> None:
    await insert_together(tx, *await published(tx, events))


async def published(tx: Sql, events: Sequence[Event], other_jobs: Sequence[NewJob] = ()) -> tuple[Insert, Insert]:
    """The rows for the events and their jobs. Each such job's subject is its event."""
    named = [event for event in events if event.position]
    listening, stored = await look_up(
        tx,
        Lookup(
            "SELECT kind, lane, types FROM hold_listeners(wanted.tenant_id, wanted.lock)",
            [(tenant_id, lock_id("listeners", tenant_id)) for tenant_id in {event.tenant_id for event in events}],
            ("lock bigint",),
        ),
        by("events", "id", [(event.tenant_id, event.id) for event in named]),
    )
    _rename_repeats(named, {id for _, id in stored})
    listeners = defaultdict(list)
    for tenant_id, *listener in listening:
        listeners[tenant_id].append(listener)
    jobs = [
        job_for(event.tenant_id, event.id, kind, lane, event.created_at)
        for event in events
        for kind, lane, types in listeners[event.tenant_id]
        if types is None or event.type in types
    ]
    return Insert("events", events), queued([*jobs, *other_jobs])


def _rename_repeats(named: Sequence[Event], taken: set[str]) -> None:
    """Gives a new id to a fact that was undone and has happened again, such as a voided receipt entered anew."""
    for event in named:
        if event.id in taken:
            event.id, event.position = str(event.position), None
        taken.add(event.id)


def job_for(tenant_id: str, event_id: str, kind: str, lane: str, now: datetime) -> NewJob:
    return NewJob(tenant_id=tenant_id, kind=kind, lane=lane, subject_id=event_id, run_at=now, created_at=now)


async def listen(tx: Sql, tenant_id: str, kind: str, lane: str, types: Sequence[str] | None) -> None:
    """Every event that commits after `tx` reaches this listener. A change makes publishers wait, so commit soon."""
    listener = tenant_id, kind, lane, types
    if await tx.fetchval(_IS_LISTENING, *listener):
        return
    await tx.execute("SAVEPOINT before_lock")
    await _wait_for_publishers(tx, tenant_id)
    if await tx.fetchval(_IS_LISTENING, *listener):
        # Another request has just added it. Those who came later do not wait here, and may hold rows that we need next.
        await tx.execute("ROLLBACK TO before_lock")
        return
    await tx.execute(
        """INSERT INTO listeners (tenant_id, kind, lane, types) VALUES ($1, $2, $3, $4)
           ON CONFLICT (tenant_id, kind, lane) DO UPDATE SET types = excluded.types""",
        *listener,
    )


async def _wait_for_publishers(tx: Sql, tenant_id: str) -> None:
    for _ in range(_LOCK_TRIES):
        if await tx.fetchval("SELECT try_lock_listeners($1)", lock_id("listeners", tenant_id)):
            return
        await asyncio.sleep(_LOCK_PAUSE_SECONDS)
    raise Unavailable("A long change to the books is under way. Send the same request again.", retry_after=5)


async def stop_listening(tx: Sql, tenant_id: str, kind: str, lane: str) -> None:
    await tx.execute("DELETE FROM listeners WHERE (tenant_id, kind, lane) = ($1, $2, $3)", tenant_id, kind, lane)


async def reached(db: Sql, tenant_id: str, event_id: str, kind: str) -> bool:
    """Whether a listener of this kind was there when the event was published. False once its job has been pruned."""
    query = "SELECT true FROM jobs WHERE tenant_id = $1 AND subject_id = $2 AND kind = $3"
    return bool(await db.fetchval(query, tenant_id, event_id, kind))


async def unhandled(
    db: Sql,
    tenant_id: str,
    subject_ids: Sequence[str],
    types: Sequence[str],
    kinds: Sequence[str],
    *,
    retries: bool = True,
) -> list[EventView]:
    """The events about these subjects whose job of one of these kinds is waiting or running, oldest first.

    Without `retries`, a job that has failed once no longer counts.
    """
    rows = await db.fetch(
        """SELECT found.* FROM unnest($2::text[]) AS subjects(id), LATERAL (
               SELECT * FROM events WHERE tenant_id = $1 AND subject_id = subjects.id AND type = ANY ($3) OFFSET 0
           ) AS found WHERE EXISTS (
               SELECT FROM (SELECT * FROM jobs WHERE tenant_id = $1 AND subject_id = found.id OFFSET 0) AS jobs
               WHERE kind = ANY ($4) AND status IN ('waiting', 'running') AND ($5 OR failures = 0))
           ORDER BY coalesce(position, found.id)""",
        *(tenant_id, subject_ids, types, kinds, retries),
    )
    return [EventView.model_validate(dict(row)) for row in rows]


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
        sort="coalesce(position, id)",
    )
