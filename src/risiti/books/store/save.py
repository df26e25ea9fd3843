"""Writes units of work back. However many there are, all their new rows go in one statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from risiti.books.model import Customer, Order, Payment, Payout, Receipt, Review, Settlement, Versioned
from risiti.books.rules import settlements, tallies
from risiti.books.rules.tallies import Tally
from risiti.books.rules.unit_of_work import ROW_KINDS, UnitOfWork, Writes
from risiti.infra.db import Insert, Sql, columns, insert_all, insert_together, update_all
from risiti.outbox.events import published

_KEY = "(tenant_id, key, leg) = ($1, $2, $3)"
# Pulls overlap, files are imported again and polls repeat. So a body is kept a second time only if it is news.
_UNLESS_STORED = """WHERE new.news OR new.digest IS NULL OR NOT EXISTS (
    SELECT FROM notices WHERE tenant_id = new.tenant_id AND digest = new.digest OFFSET 0)"""


@dataclass(slots=True)
class _Undated:
    """An entry that reports have still to give its day."""

    tenant_id: str
    entry_id: str


@dataclass(slots=True)
class _TryReference:
    tenant_id: str
    provider_reference: str
    payment_id: str


def table_of(kind: type[Versioned]) -> str:
    return f"{kind.__name__.lower()}s"


async def save(tx: Sql, units: Sequence[UnitOfWork]) -> None:
    """Leaves each unit with nothing to write, and its rows still loaded."""
    lines = [line for unit in units for line in tallies.of(unit)]
    dues = [due for unit in units for due in settlements.new_dues(unit)]
    every = [unit.writes for unit in units]
    for unit in units:
        unit.writes = Writes()

    # These go first, since an order may have only one open payment, and a new one may replace it.
    await _update(tx, every, Customer, Order, Payment)
    for released in (key for writes in every for key in writes.released_keys):
        await tx.execute(f"DELETE FROM receipt_keys WHERE {_KEY}", released.tenant_id, released.key, released.leg)
    events = [event for writes in every for event in writes.events]
    outbox = await published(tx, events, [job for writes in every for job in writes.jobs])
    entries = [entry for writes in every for entry in writes.entries]
    references = [
        _TryReference(payment.tenant_id, each["provider_reference"], payment.id)
        for writes in every
        for payment in writes.rows.new(Payment)
        for each in payment.tries
        if each["provider_reference"]
    ]
    await insert_together(
        tx,
        *(Insert(table_of(kind), [row for writes in every for row in writes.rows.new(kind)]) for kind in ROW_KINDS),
        Insert("receipt_keys", [key for writes in every for key in writes.new_keys]),
        Insert("try_references", references),
        Insert("entries", entries),
        Insert("undated_entries", [_Undated(entry.tenant_id, entry.id) for entry in entries]),
        Insert("notices", [notice for writes in every for notice in writes.notices], _UNLESS_STORED),
        Insert("audit", [change for writes in every for change in writes.audit]),
        Insert("tallies", lines),
        Insert("dues", dues, "ON CONFLICT DO NOTHING"),
        Insert("listed_payments", [each for writes in every for each in writes.listed], "ON CONFLICT DO NOTHING"),
        *outbox,
    )
    # These go last, since they can refer to a new receipt.
    await _update(tx, every, Receipt, Payout, Settlement, Review)
    for unit, writes in zip(units, every, strict=True):
        await _save_rare_changes(tx, unit.tenant_id, writes)


async def _update(tx: Sql, every: Sequence[Writes], *kinds: type[Versioned]) -> None:
    for kind in kinds:
        await update_all(tx, table_of(kind), [pair for writes in every for pair in writes.rows.changed(kind)])


async def _save_rare_changes(tx: Sql, tenant_id: str, writes: Writes) -> None:
    for moved in writes.moved_keys:
        await tx.execute(
            f"UPDATE receipt_keys SET receipt_id = $4 WHERE {_KEY}", tenant_id, moved.key, moved.leg, moved.receipt_id
        )
    for payer_key, customer_id in writes.remembered_payers.items():
        await tx.execute(
            """INSERT INTO payers (tenant_id, payer_key, customer_id) VALUES ($1, $2, $3)
               ON CONFLICT (tenant_id, payer_key) DO UPDATE SET customer_id = $3""",
            *(tenant_id, payer_key, customer_id),
        )


async def fold_tallies(tx: Sql, tenant_id: str, zone: tzinfo) -> None:
    """Replaces many lines by one for each day. It changes no total, so it is safe at any time."""
    rows = await tx.fetch(
        f"""DELETE FROM tallies WHERE tenant_id = $1 AND at >= (
                SELECT min(at) - interval '25 hours' FROM tallies WHERE tenant_id = $1 AND NOT folded)
            RETURNING {columns(Tally)}""",
        tenant_id,
    )
    await insert_all(tx, "tallies", tallies.by_day((Tally(**row) for row in rows), zone))
