"""The job that turns an event into messages for its customer.

One commit publishes several events, and their jobs run in any order. So each job first writes, in order, every message
that the customer's events still owe. Only then does it look for an end or a sum that those messages leave wrong.
"""

from collections.abc import Awaitable, Callable

from risiti import outbox
from risiti.engine import Engine
from risiti.features.messages import listening, receipt_messages, receipt_updates, subscription_messages, told
from risiti.features.messages.recipient import Recipient
from risiti.features.subscriptions import quiet
from risiti.infra.db import lock_id, one
from risiti.outbox import Job, Later, events
from risiti.outbox.events import EventView

# The events that have a message of their own. Each writer is safe to repeat.
_WRITERS: dict[str, Callable[[Recipient, EventView], Awaitable[str]]] = {
    **dict.fromkeys(listening.RECEIPT_EVENTS, receipt_messages.write),
    "subscription.reminder": subscription_messages.remind,
    "subscription.expired": subscription_messages.remind,
    "subscription.corrected": subscription_messages.correct_wrong_clock,
}


async def tell(engine: Engine, job: Job) -> None:
    async with engine.db.transaction() as tx:
        event, notes = await events.get(tx, job.tenant_id, job.subject_id or ""), []
        told_before = await receipt_updates.customers_told_of(tx, job.tenant_id, event.data.get("id"))
        for customer_id in sorted(filter(None, {event.data["customer"], *told_before})):
            if await quiet.covers(tx, job.tenant_id, customer_id, min(event.timestamp, engine.clock.now())):
                notes.append("They were imported, and were not to be texted yet.")
                continue
            await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("messages", customer_id))
            customer = await one(tx, "customer", "customers", job.tenant_id, customer_id)
            lines = await told.lines_of(tx, job.tenant_id, customer_id)
            notes.append(await _catch_up(Recipient(engine, tx, customer, lines, engine.clock.now()), event))
        await outbox.finish(tx, job, engine.clock.now(), " ".join(notes) or "No customer paid.")


async def _catch_up(to: Recipient, own: EventView) -> str:
    await receipt_updates.withdraw_unsent(to)
    owing = await _events_owing_messages(to) if to.lines else [own]
    await _require_same_lines(to)
    notes, is_put_off = [], False
    for event in owing:
        try:
            note = await _WRITERS[event.type](to, event)
        except Later:
            if event.id == own.id:
                raise
            is_put_off = True  # That event's own job comes back to it, and compares then.
        else:
            notes += [note] if event.id == own.id else []
    if not is_put_off:
        notes += await _put_right(to)
    return " ".join(notes) or "What they were told still holds."


async def _put_right(to: Recipient) -> list[str]:
    """A receipt's correction and what it did to a line go in one message."""
    receipts = await receipt_updates.changed_receipts(to)
    if receipts:
        await _require_same_lines(to)
    updates = [draft for line in to.lines.values() if (draft := await subscription_messages.update_for(to, line))]
    notes = []
    for receipt in receipts:
        notes.append(await to.tell(await receipt_updates.draft_for(to, receipt), updates.pop(0) if updates else None))
    return notes + [await to.tell(draft) for draft in updates]


async def _require_same_lines(to: Recipient) -> None:
    if await told.lines_of(to.tx, to.tenant_id, to.customer["id"]) != to.lines:
        raise Later(to.now)  # A change came after the lines were read, so they may not agree with what was read since.


async def _events_owing_messages(to: Recipient) -> list[EventView]:
    customer_id = to.customer["id"]
    receipts = await to.tx.fetch(
        "SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = $2", to.tenant_id, customer_id
    )
    subjects = [*to.lines, *(receipt["id"] for receipt in receipts)]
    kinds = listening.RECEIPT_JOB, listening.SUBSCRIPTION_JOB
    unhandled = await events.unhandled(to.tx, to.tenant_id, subjects, list(_WRITERS), kinds)
    theirs = (event for event in unhandled if event.data["customer"] == customer_id)
    return [each for each in theirs if not await quiet.covers(to.tx, to.tenant_id, customer_id, each.timestamp)]
