"""The one way in which an account changes, whatever the cause: money, the clock or a person."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from risiti.books.model import Review
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store.load import LoadPlan, load
from risiti.common.clock import Clock
from risiti.features.subscriptions import buying, cutoffs, returning, store
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.audit import Actor
from risiti.infra.db import Sql


@asynccontextmanager
async def updating(
    tx: Sql, clock: Clock, actor: Actor, customer_id: str, receipt_id: str | None = None
) -> AsyncIterator[Subscriber]:
    """Lends the locked account for a change, and then works out and saves all that follows. Safe to repeat."""
    unit = UnitOfWork(actor, clock.now())
    debts = await _lock_debts(tx, unit, customer_id)
    subscriber = await store.load_subscriber(tx, unit, clock, customer_id, receipt_id)
    yield subscriber
    returning.close_debts(subscriber, debts)
    buying.spend(subscriber)
    subscriber.keep_time()
    for subscription in subscriber.to_cut_off():
        if await cutoffs.allows(tx, subscription, unit.now):
            subscriber.cut_off(subscription)
    subscriber.set_timers()
    await store.save_subscribers(tx, unit, [subscriber])


async def _lock_debts(tx: Sql, unit: UnitOfWork, customer_id: str) -> list[Review]:
    """A review is guarded by its receipt, and the books lock receipts before customers."""
    rows = await tx.fetch(
        """SELECT id, receipt_id FROM reviews
           WHERE tenant_id = $1 AND customer_id = $2 AND kind = 'negative_balance' AND status = 'open'""",
        *(unit.tenant_id, customer_id),
    )
    if rows:
        await load(tx, unit, LoadPlan(ids={row["receipt_id"] for row in rows}))
    return [unit.get(Review, row["id"]) for row in rows]
