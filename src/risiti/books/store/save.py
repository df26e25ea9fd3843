"""Writes a folio back, with all its new rows in one statement."""

from risiti.books.model import Customer, Order, Payment, Payout, Receipt, Review
from risiti.books.rules import accounts
from risiti.books.rules.unit_of_work import UnitOfWork, Writes
from risiti.common.money import Money
from risiti.infra.db import Insert, Sql, columns, insert_together, update_all
from risiti.outbox.events import published

_TABLES: dict[type, str] = {
    Customer: "customers",
    Order: "orders",
    Payment: "payments",
    Receipt: "receipts",
    Payout: "payouts",
    Review: "reviews",
}
_KEY = "(tenant_id, key, leg) = ($1, $2, $3)"
_UNLESS_KEPT = """WHERE new.news OR new.digest IS NULL OR NOT EXISTS (
    SELECT FROM notices WHERE tenant_id = new.tenant_id AND digest = new.digest OFFSET 0)"""


async def save(tx: Sql, unit: UnitOfWork) -> None:
    writes, unit.writes = unit.writes, Writes()
    new = {kind: [row for row in writes.new.values() if type(row) is kind] for kind in _TABLES}
    await _update(tx, unit, writes, Customer, Order, Payment)  # Closing one payment makes room for its order's next.
    for dropped in writes.dropped_keys:
        await tx.execute(f"DELETE FROM receipt_keys WHERE {_KEY}", dropped.tenant_id, dropped.key, dropped.leg)
    await insert_together(
        tx,
        *(Insert(table, new[kind]) for kind, table in _TABLES.items()),
        Insert("receipt_keys", writes.new_keys),
        Insert("entries", writes.entries),
        Insert("notices", writes.notices, _UNLESS_KEPT),
        Insert("audit", writes.changes),
        *await published(tx, writes.events, writes.jobs),
    )
    await _update(tx, unit, writes, Receipt, Payout, Review)  # These can refer to a new receipt.
    await _save_rare_changes(tx, unit, writes)
    await _look_for_overdrafts(tx, unit, writes)


async def _update(tx: Sql, unit: UnitOfWork, writes: Writes, *kinds: type) -> None:
    for kind in kinds:
        changed = [row for id in writes.versions_read if type(row := unit.rows[id]) is kind]
        await update_all(tx, _TABLES[kind], changed, [writes.versions_read[row.id] for row in changed])


async def _save_rare_changes(tx: Sql, unit: UnitOfWork, writes: Writes) -> None:
    for moved in writes.moved_keys:
        await tx.execute(
            f"UPDATE receipt_keys SET receipt_id = $4 WHERE {_KEY}",
            *(moved.tenant_id, moved.key, moved.leg, moved.receipt_id),
        )
    for payer_key, customer_id in writes.payers.items():
        await tx.execute(
            """INSERT INTO payers (tenant_id, payer_key, customer_id) VALUES ($1, $2, $3)
               ON CONFLICT (tenant_id, payer_key) DO UPDATE SET customer_id = $3""",
            *(unit.tenant_id, payer_key, customer_id),
        )


async def _look_for_overdrafts(tx: Sql, unit: UnitOfWork, writes: Writes) -> None:
    """Money that is taken back goes even if it was spent. Then a person must know."""
    debited = {
        (entry.debit.removeprefix(accounts.customer("")), entry.currency): entry
        for entry in writes.entries
        if entry.debit.startswith(accounts.customer("")) and entry.receipt_id and entry.credit != accounts.RESERVED
    }
    if not debited:
        return
    with unit.step_by(unit.actor):
        for (customer_id, currency), entry in sorted(debited.items(), key=lambda each: each[0]):
            customer, balances = await _lock_credit(tx, unit.tenant_id, customer_id)
            if (balance_minor := balances.get(currency, 0)) < 0:
                owed = Money(-balance_minor, currency)
                summary = f"{customer.name} had spent money that was then taken back, and now owes {owed}."
                receipt_id = str(entry.receipt_id)
                unit.open_review(
                    "negative_balance", receipt_id, summary, owed, customer_id=customer_id, receipt_id=receipt_id
                )
    await save(tx, unit)


async def _lock_credit(tx: Sql, tenant_id: str, customer_id: str) -> tuple[Customer, dict[str, int]]:
    """A customer and their credit by currency. It cannot fall until the transaction ends."""
    (row,) = await tx.fetch(
        f"SELECT {columns(Customer)} FROM customers WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE",
        *(tenant_id, customer_id),
    )
    balances = await tx.fetch("SELECT * FROM credit_of($1, $2)", tenant_id, customer_id)
    return Customer(**row), {each["currency"]: each["balance_minor"] for each in balances}
