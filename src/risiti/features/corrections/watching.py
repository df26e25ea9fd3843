"""Notes what a correction changes as it goes through the books, so that no correction has to describe itself."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from risiti.books.model import Order, Receipt
from risiti.books.rules.accounts import Account, Kind
from risiti.books.rules.unit_of_work import UnitOfWork, Writes
from risiti.books.service import Books
from risiti.books.views import CustomerView
from risiti.common.clock import Clock
from risiti.features.corrections.effects import (
    CreditEffect,
    CustomerEffect,
    Effect,
    OrderEffect,
    ReceiptEffect,
    SubscriptionEffect,
    SubscriptionState,
    Total,
    TotalEffect,
)
from risiti.features.customers import customers
from risiti.features.subscriptions.model import Subscription
from risiti.infra.db import Database, Sql, columns
from risiti.outbox import Event

R = TypeVar("R", Order, Receipt)

# The total that each kind of account counts toward, and whether a credit raises or lowers it.
_TOTALS: dict[Kind, tuple[Total, int]] = {
    Kind.PROVIDER: ("received", -1),
    Kind.CASH: ("received", -1),
    Kind.SUSPENSE: ("unowned", 1),
    Kind.OTHERS: ("set_aside", 1),
    Kind.RESERVED: ("being_sent", 1),
}


@dataclass(frozen=True, slots=True)
class _Standing:
    customer: CustomerView
    subscriptions: dict[str, SubscriptionState]


class WatchedBooks(Books):
    """The books, for one try of one tenant's transaction."""

    def __init__(self, db: Database, clock: Clock, tenant_id: str) -> None:
        super().__init__(db, clock)
        self.events: list[Event] = []
        self._tenant_id = tenant_id
        self._writes: list[Writes] = []
        self._before: dict[str, _Standing] = {}

    @asynccontextmanager
    async def open_together(self, tx: Sql, units: list[UnitOfWork]) -> AsyncIterator[None]:
        (unit,) = units
        async with super().open_together(tx, units):
            # Subscriptions are saved before the unit is, and change only while their customer is locked.
            await self._note(unit.plan.locked_customers)
            yield
            sides = (Account.parse(side) for entry in unit.writes.entries for side in (entry.debit, entry.credit))
            await self._note(account.owner_id for account in sides if account.kind is Kind.CUSTOMER)
            writes = unit.writes  # Saving gives it empty ones.
        self._writes.append(writes)
        self.events += writes.events

    async def effect(self) -> Effect:
        """From before the first unit was opened, to now."""
        orders = [OrderEffect.of(*pair) for pair in self._changed(Order)]
        receipts = [ReceiptEffect.of(*pair) for pair in self._changed(Receipt)]
        return Effect(
            customers=[_compared(self._before[id], await self._read(id)) for id in sorted(self._before)],
            orders=[each for each in orders if each.before != each.after],
            receipts=[each for each in receipts if each.before != each.after],
            totals=self._totals(),
        )

    def _totals(self) -> list[TotalEffect]:
        changes: Counter[tuple[Total, str]] = Counter()
        for entry in (each for writes in self._writes for each in writes.entries):
            for side, minor in ((entry.credit, entry.amount_minor), (entry.debit, -entry.amount_minor)):
                if counted := _TOTALS.get(Account.parse(side).kind):
                    total, sign = counted
                    changes[total, entry.currency] += sign * minor
        return [
            TotalEffect(total=total, currency=currency, change_minor=minor)
            for (total, currency), minor in sorted(changes.items())
            if minor
        ]

    async def _note(self, customer_ids: Iterable[str]) -> None:
        for id in set(customer_ids) - self._before.keys():
            self._before[id] = await self._read(id)

    async def _read(self, customer_id: str) -> _Standing:
        rows = await self.db.fetch(
            f"SELECT {columns(Subscription)} FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2 ORDER BY id",
            *(self._tenant_id, customer_id),
        )
        states = {row["id"]: SubscriptionState.of(Subscription(**row)) for row in rows}
        return _Standing(await customers.get(self.db, self._tenant_id, customer_id), states)

    def _changed(self, kind: type[R]) -> list[tuple[R, R]]:
        """Each row that was there at the start, as the first unit read it and as the last one left it."""
        new = {row.id for writes in self._writes for row in writes.rows.new(kind)}
        pairs: dict[str, Any] = {}
        for writes in self._writes:
            for before, after in writes.rows.changed(kind):
                pairs[after.id] = pairs[after.id][0] if after.id in pairs else before, after
        return [pairs[id] for id in sorted(pairs.keys() - new)]


def _compared(before: _Standing, after: _Standing) -> CustomerEffect:
    old, new = before.customer.balances, after.customer.balances
    return CustomerEffect(
        id=after.customer.id,
        account_number=after.customer.account_number,
        name=after.customer.name,
        credit=[
            CreditEffect(currency=currency, before_minor=old.get(currency, 0), after_minor=new.get(currency, 0))
            for currency in sorted(old | new)
        ],
        subscriptions=[
            SubscriptionEffect(id=id, before=state, after=after.subscriptions[id])
            for id, state in before.subscriptions.items()
        ],
        new_subscriptions=[state for id, state in after.subscriptions.items() if id not in before.subscriptions],
    )
