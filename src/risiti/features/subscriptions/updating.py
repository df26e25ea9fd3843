"""The one way in which subscriptions change, whatever the cause: money, the clock or a person."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import NamedTuple

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.common.yielding import yielding
from risiti.features.subscriptions import buying, cutoffs, loading, returning, store
from risiti.features.subscriptions.loading import Key
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.audit import Actor
from risiti.infra.db import Sql


class Update(NamedTuple):
    """What one job does to some of a tenant's customers."""

    tenant_id: str
    customer_ids: Collection[str]
    change: Callable[[Subscriber], Awaitable[None]] | None = None
    """Is called for each of them. Without it they are only brought up to date."""
    new_receipt_id: str | None = None
    """They are told of it even if it was booked just before the tenant's first subscription."""
    also_lock: Collection[str] = ()

    @property
    def keys(self) -> list[Key]:
        return [(self.tenant_id, id) for id in self.customer_ids]


@asynccontextmanager
async def updating(
    tx: Sql, books: Books, actor: Actor, customer_ids: Collection[str]
) -> AsyncIterator[list[Subscriber]]:
    """Locks the customers for the caller's change, and then works out and saves all that follows. Safe to repeat."""
    async with _opened(tx, books, [actor], [Update(actor.tenant_id, customer_ids)]) as subscribers:
        yield list(subscribers.values())


async def apply_together(tx: Sql, books: Books, updates: Sequence[Update]) -> None:
    """As `updating`, for the engine's own updates of any tenants. No two may be about the same customer."""
    if not (updates := [update for update in updates if update.customer_ids]):
        return
    actors = [Actor.engine(id) for id in {update.tenant_id for update in updates}]
    async with _opened(tx, books, actors, updates) as subscribers:
        for update in updates:
            if update.change:
                for key in update.keys:
                    await update.change(subscribers[key])


@asynccontextmanager
async def _opened(
    tx: Sql, books: Books, actors: Sequence[Actor], updates: Sequence[Update]
) -> AsyncIterator[dict[Key, Subscriber]]:
    new_receipts = {key: update.new_receipt_id for update in updates for key in update.keys}
    plans = {actor.tenant_id: LoadPlan() for actor in actors}
    for update in updates:
        plans[update.tenant_id].locked_customers.update(update.customer_ids)
        plans[update.tenant_id].ids.update(update.also_lock)
    for tenant_id, *ids in await loading.rows_to_lock(tx, new_receipts):
        plans[tenant_id].ids.update(ids)
    units = {actor.tenant_id: books.new_unit(actor, plans[actor.tenant_id], books.clock.now()) for actor in actors}
    async with books.open_together(tx, list(units.values())):
        with ExitStack() as steps:
            for unit in units.values():
                unit.now = books.clock.now()  # The locks may have been long in coming.
                steps.enter_context(unit.step_by(unit.actor))
            subscribers = await loading.load_subscribers(tx, units, new_receipts)
            yield subscribers
            await _bring_up_to_date(tx, subscribers.values())
            await store.save_subscribers(tx, subscribers.values())


async def _bring_up_to_date(tx: Sql, subscribers: Collection[Subscriber]) -> None:
    async for subscriber in yielding(subscribers):
        returning.close_debts(subscriber)
        buying.spend(subscriber)
        subscriber.keep_time()
        subscriber.note_sums_due()
    await cutoffs.cut_off_expired(tx, subscribers)
    async for subscriber in yielding(subscribers):
        subscriber.set_timers()
        subscriber.publish()
