"""Waits for a tenant's events, and says what happened instead when one does not come."""

import asyncio
import json
import time
from datetime import datetime
from typing import Any

from pydantic import Field

from risiti.common.clock import iso
from risiti.common.fields import Form, View
from risiti.errors import Conflict
from risiti.features.webhooks.endpoints import DELIVER_JOB
from risiti.outbox.event_types import EventType
from risiti.testing.demo.installation import Installation
from risiti.testing.dev import filters
from risiti.testing.dev.clock import until_idle

_LOOK_EVERY_SECONDS = 0.02
_SHOWN = 30
_TELLING_FIELDS = ("id", "reference", "order", "status", "amount_minor", "currency")

# An event that was replayed has several jobs for one endpoint, and the latest counts.
_EVENTS = """
    SELECT id, type, created_at AS timestamp, data, (
        SELECT coalesce(json_agg(latest), '[]') FROM (
            SELECT DISTINCT ON (lane) lane AS endpoint, status, history -> -1 ->> 'note' AS answer, failures, run_at
            FROM jobs WHERE (tenant_id, subject_id, kind) = ($1, events.id, $2) ORDER BY lane, id DESC) AS latest
        ) AS deliveries
    FROM events WHERE tenant_id = $1 AND ($3::text IS NULL OR type = $3) ORDER BY coalesce(position, id)"""
_OPEN_PAYMENTS = f"""SELECT id, order_reference, status FROM payments
                     WHERE tenant_id = $1 AND status IN ('pending', 'processing') ORDER BY id DESC LIMIT {_SHOWN}"""


class Delivery(View):
    endpoint: str
    status: str
    answer: str | None
    failures: int
    run_at: datetime


class Event(View):
    id: str
    type: str
    timestamp: datetime
    data: dict[str, Any]
    deliveries: list[Delivery]

    @property
    def is_delivered(self) -> bool:
        return bool(self.deliveries) and all(each.status == "done" for each in self.deliveries)


class Selection(Form):
    type: EventType | None = None
    where: dict[str, Any] = {}
    """Fields of the event's `data`, with the values that they must have."""

    def __str__(self) -> str:
        return f"{self.type or 'any type'}{f' with {_fields(self.where)}' if self.where else ''}"


class Wait(Selection):
    type: EventType
    delivered: bool = False
    count: int = Field(1, ge=1)
    timeout_seconds: float = Field(10, ge=0, le=120)


async def wait(installation: Installation, form: Wait) -> Event:
    """Gives the event that makes up the count, whether it came before this call or during it."""
    filters.check(form.type, form.where)
    deadline = time.monotonic() + form.timeout_seconds
    while True:
        found = await _selected(installation, form)
        ready = [each for each in found if each.is_delivered or not form.delivered]
        if len(ready) >= form.count:
            return ready[form.count - 1]
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
    if not found:
        await _check_names(installation, form)
    summary = f"Waited {form.timeout_seconds:g} s for {form}{' to be delivered' if form.delivered else ''}."
    if form.count > 1:
        summary += f" Wanted {form.count}, and got {len(ready)}."
    raise Conflict(summary, happened=await _what_happened(installation))


async def so_far(installation: Installation, form: Selection) -> list[Event]:
    """Oldest first, once all that is under way has ended."""
    filters.check(form.type, form.where)
    await until_idle(installation)
    if not (found := await _selected(installation, form)):
        await _check_names(installation, form)
    return found


async def require_none(installation: Installation, form: Selection) -> None:
    if found := await so_far(installation, form):
        summary = f"Expected no event of {form}, and got {len(found)}."
        raise Conflict(summary, happened=await _what_happened(installation))


async def _selected(installation: Installation, form: Selection) -> list[Event]:
    where = await filters.as_events_name_them(installation.engine.db, installation.caller.tenant.id, form.where)
    return [event for event in await _read(installation, form.type) if not where or filters.matches(where, event.data)]


async def _check_names(installation: Installation, form: Selection) -> None:
    await filters.check_names(installation.engine.db, installation.caller.tenant.id, form.type, form.where)


async def _read(installation: Installation, type: str | None) -> list[Event]:
    rows = await installation.engine.db.fetch(_EVENTS, installation.caller.tenant.id, DELIVER_JOB, type)
    return [Event.model_validate(dict(row)) for row in rows]


async def _what_happened(installation: Installation) -> list[str]:
    events = await _read(installation, None)
    lines = [f"The tenant's time is {iso(installation.engine.clock.now())}."]
    if len(events) > _SHOWN:
        lines.append(f"The last {_SHOWN} of its {len(events)} events:")
    else:
        lines.append("Its events:" if events else "It has no events.")
    for event in events[-_SHOWN:]:
        telling = {name: event.data[name] for name in _TELLING_FIELDS if event.data.get(name) is not None}
        lines.append(f"  {event.type} {_fields(telling)}")
        lines += [f"    {_progress(each)}" for each in event.deliveries] or ["    no endpoint takes it"]
    for id, order, status in await installation.engine.db.fetch(_OPEN_PAYMENTS, installation.caller.tenant.id):
        lines.append(f"The payment {id}{f' for the order {order}' if order else ''} is still {status}.")
    for provider, simulator in installation.sandbox.simulators.items():
        if waiting := sum(charge.status == "waiting" for charge in simulator.charges.values()):
            lines.append(f"Payers who have yet to pay or decline at {provider}: {waiting}.")
    return lines


def _progress(delivery: Delivery) -> str:
    to = f"to {delivery.endpoint}"
    if delivery.status == "done":
        return f"delivered {to}"
    if not delivery.failures:
        return f"on its way {to}, which has not answered"
    then = "given up" if delivery.status == "dead" else f"next try at {iso(delivery.run_at)}"
    return f"not delivered {to}: {delivery.answer} (tries: {delivery.failures}; {then})"


def _fields(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
