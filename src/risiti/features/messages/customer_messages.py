"""The job that turns an event into messages for its customer.

One commit publishes several events, and their jobs run in any order. So each job first writes, in order, every message
that the customer's events still owe. Only then does it look for an end or a sum that those messages leave wrong.
"""

from collections.abc import Awaitable, Callable

from risiti import outbox
from risiti.engine import Engine
from risiti.features.messages import listening, receipt_messages, subscription_messages, told
from risiti.features.messages.recipient import Recipient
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
        event, note = await events.get(tx, job.tenant_id, job.subject_id or ""), "No customer paid."
        if customer_id := event.data["customer"]:
            await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("messages", customer_id))
            customer = await one(tx, "customer", "customers", job.tenant_id, customer_id)
            lines = await told.lines_of(tx, job.tenant_id, customer_id)
            note = await _catch_up(Recipient(engine, tx, customer, lines, engine.clock.now()), event)
        await outbox.finish(tx, job, engine.clock.now(), note)


async def _catch_up(to: Recipient, own: EventView) -> str:
    if not to.lines:
        return await _WRITERS[own.type](to, own)
    owing = await _events_owing_messages(to)
    if await told.lines_of(to.tx, to.tenant_id, to.customer["id"]) != to.lines:
        raise Later(to.now)  # A change came between the two reads, so the lines and the events may not agree.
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
        notes += filter(None, [await subscription_messages.update(to, line) for line in to.lines.values()])
    return " ".join(notes) or "What they were told still holds."


async def _events_owing_messages(to: Recipient) -> list[EventView]:
    customer_id = to.customer["id"]
    receipts = await to.tx.fetch(
        "SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = $2", to.tenant_id, customer_id
    )
    subjects = [*to.lines, *(receipt["id"] for receipt in receipts)]
    kinds = listening.RECEIPT_JOB, listening.SUBSCRIPTION_JOB
    unhandled = await events.unhandled(to.tx, to.tenant_id, subjects, list(_WRITERS), kinds)
    return [event for event in unhandled if event.data["customer"] == customer_id]
