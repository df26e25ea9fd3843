"""The one way in which an account changes, whatever the cause: money, the clock or a person."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from risiti.audit import Actor
from risiti.books.folio import Folio
from risiti.books.load import Wanted, load
from risiti.books.model import Review
from risiti.clock import Clock
from risiti.db import Sql
from risiti.subscriptions import buying, cutoffs, returning, store
from risiti.subscriptions.account import Account


@asynccontextmanager
async def settling(
    tx: Sql, clock: Clock, actor: Actor, customer_id: str, receipt_id: str | None = None
) -> AsyncIterator[Account]:
    """Lends the locked account for a change, and then works out and saves all that follows. Safe to repeat."""
    folio = Folio(actor, clock.now())
    debts = await _lock_debts(tx, folio, customer_id)
    account = await store.lock_account(tx, folio, clock, customer_id, receipt_id)
    yield account
    returning.close_debts(account, debts)
    buying.spend(account)
    account.keep_time()
    for subscription in account.to_cut_off():
        if await cutoffs.allows(tx, subscription, folio.now):
            account.cut_off(subscription)
    account.set_timers()
    await store.save_accounts(tx, folio, [account])


async def _lock_debts(tx: Sql, folio: Folio, customer_id: str) -> list[Review]:
    """A review is guarded by its receipt, and the books lock receipts before customers."""
    rows = await tx.fetch(
        """SELECT id, receipt_id FROM reviews
           WHERE tenant_id = $1 AND customer_id = $2 AND kind = 'negative_balance' AND status = 'open'""",
        *(folio.tenant_id, customer_id),
    )
    if rows:
        await load(tx, folio, Wanted(ids={row["receipt_id"] for row in rows}))
    return [folio.get(Review, row["id"]) for row in rows]
