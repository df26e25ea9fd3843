"""The one way in which subscriptions change, whatever the cause: money, the clock or a person."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.features.subscriptions import buying, cutoffs, returning, store
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.audit import Actor
from risiti.infra.db import Sql


@asynccontextmanager
async def updating(
    tx: Sql,
    books: Books,
    actor: Actor,
    customer_ids: Collection[str],
    new_receipt_id: str | None = None,
    also_lock: Collection[str] = (),
) -> AsyncIterator[list[Subscriber]]:
    """Locks the customers for the caller's change, and then works out and saves all that follows. Safe to repeat."""
    plan = LoadPlan(locked_customers=set(customer_ids), ids=set(also_lock))
    for id in customer_ids:
        plan.ids |= await store.rows_to_lock(tx, actor.tenant_id, id)
    async with books.open(tx, actor, plan) as unit:
        unit.now = books.clock.now()  # The locks may have been long in coming.
        subscribers = [await store.load_subscriber(tx, unit, id, new_receipt_id) for id in customer_ids]
        yield subscribers
        for subscriber in subscribers:
            await _bring_up_to_date(tx, subscriber)
        await store.save_subscribers(tx, subscribers)


async def _bring_up_to_date(tx: Sql, subscriber: Subscriber) -> None:
    returning.close_debts(subscriber)
    buying.spend(subscriber)
    subscriber.keep_time()
    subscriber.note_sums_due()
    for subscription in subscriber.to_cut_off():
        if await cutoffs.allows(tx, subscription, subscriber.unit.now):
            subscriber.cut_off(subscription)
    subscriber.set_timers()
    subscriber.publish()
