"""Locks and loads a folio. Every writer takes its locks here, in this one order, so writers cannot deadlock.

Rows are locked `FOR NO KEY UPDATE`, as `FOR UPDATE` deadlocks against foreign-key checks. Sums are read in a
later statement than the lock that guards them, as the locking statement can see a stale sum.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from risiti.books.model import ConnectionTerms, Customer, Order, Payment, Payout, Receipt, ReceiptKey, Review, Versioned
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.infra.db import Overtaken, Sql, columns, lock_id
from risiti.rails.registry import RAILS

R = TypeVar("R", bound=Versioned)


@dataclass(slots=True)
class LoadPlan:
    """Where to start. Whatever these lead to is loaded too."""

    locks: set[str] = field(default_factory=set)
    """Names for things that may have no row yet. Reviews that have one as their subject are loaded."""
    keys: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    """Receipts that bear one are wanted, whichever connection booked them."""
    references: set[str] = field(default_factory=set)
    """As `reference_key` gives them."""
    provider_references: set[str] = field(default_factory=set)
    payer_keys: set[str] = field(default_factory=set)
    """Their remembered customers are wanted, and the prompts to their phones that may yet be paid."""
    spans: dict[tuple[int, bool], tuple[datetime, datetime]] = field(default_factory=dict)
    """When to look for lookalikes, by amount and by whether the notice lacks its network's code."""
    sent_amounts: set[int] = field(default_factory=set)
    """Payouts in flight of these amounts are wanted."""
    ids: set[str] = field(default_factory=set)
    whole_orders: set[str] = field(default_factory=set)
    """Orders whose receipts are wanted too."""
    bare: bool = False
    """Only the payments in `ids`, for a change that touches nothing around them."""

    def around(self, amount_minor: int, lacks_code: bool, start: datetime, end: datetime) -> None:
        earliest, latest = self.spans.get((amount_minor, lacks_code), (start, end))
        self.spans[amount_minor, lacks_code] = min(start, earliest), max(end, latest)


async def load(tx: Sql, unit: UnitOfWork, load_plan: LoadPlan) -> None:
    loader = _Loader(tx, unit)
    if load_plan.bare:
        await loader.lock_payments(load_plan.ids, [])
        return
    await loader.lock_absent_rows(load_plan)
    named = await loader.name_rows(load_plan)
    receipts = await loader.lock_receipts(load_plan, named)
    payment_ids = _with("pay_", named) | _some(receipt.payment_id for receipt in receipts)
    orders = await loader.lock_orders(load_plan, receipts, payment_ids)
    payments = await loader.lock_payments(payment_ids, orders)
    payouts = await loader.lock_payouts(_with("pot_", named), receipts)
    await loader.read_customers(load_plan, [*receipts, *orders, *payments])
    await loader.read_receipt_details(receipts)
    await loader.read_reviews(load_plan, [*receipts, *payouts])
    await loader.read_terms()


def _some(ids: Iterable[str | None]) -> set[str]:
    return {id for id in ids if id}


def _with(prefix: str, ids: Iterable[str]) -> set[str]:
    return {id for id in ids if id.startswith(prefix)}


class _Loader:
    def __init__(self, tx: Sql, unit: UnitOfWork) -> None:
        self._tx = tx
        self._unit = unit

    async def _take(self, kind: type[R], ids_query: str, *args: Collection[Any], lock: bool = True) -> list[R]:
        if not any(args):
            return []
        rows = await self._tx.fetch(
            f"""SELECT taken.* FROM (SELECT DISTINCT id FROM ({ids_query}) AS named(id) ORDER BY id) AS sorted,
                LATERAL (SELECT {columns(kind)} FROM {kind.__name__.lower()}s WHERE tenant_id = $1 AND id = sorted.id
                         OFFSET 0 {"FOR NO KEY UPDATE" if lock else ""}) AS taken""",
            self._unit.tenant_id,
            *args,
        )
        taken = [kind(**row) for row in rows]
        for row in taken:
            self._unit.track(row)
        return taken

    async def lock_absent_rows(self, load_plan: LoadPlan) -> None:
        """Notices that carry their code share an amount's lock. One that lacks it could be any of theirs."""
        tenant_id = self._unit.tenant_id
        exclusive = {lock_id(tenant_id, name): True for name in load_plan.locks | load_plan.keys}
        for amount_minor, lacks_code in sorted(load_plan.spans):
            exclusive[lock_id(tenant_id, amount_minor)] = lacks_code
        if exclusive:
            await self._tx.execute(
                """SELECT CASE WHEN alone THEN pg_advisory_xact_lock(id) ELSE pg_advisory_xact_lock_shared(id) END
                   FROM unnest($1::bigint[], $2::boolean[]) AS locks(id, alone)""",
                *zip(*sorted(exclusive.items()), strict=True),
            )

    async def name_rows(self, load_plan: LoadPlan) -> set[str]:
        """The ids of payments and payouts, and of the payouts' receipts. What it looks at never changes once set."""
        named, tenant_id = set(load_plan.ids), self._unit.tenant_id
        if load_plan.references or load_plan.provider_references or load_plan.sent_amounts or load_plan.payer_keys:
            named.update(
                await self._tx.fetchval(
                    f"""SELECT ARRAY ({_each("payments", "code", "$2")}
                        UNION ALL {_each("payments", "provider_reference", "$3")}
                        UNION ALL {_each("payments", _PAYER_KEY, "$5", where=_UNANSWERED)}
                        UNION ALL {_each("payouts", "provider_reference", "$3")}
                        UNION ALL {_each("payouts", "provider_id", "$3")}
                        UNION ALL {_each("payouts", "amount_minor", "$4", where=_IN_FLIGHT, type="bigint")})""",
                    *(
                        tenant_id,
                        load_plan.references,
                        load_plan.provider_references,
                        load_plan.sent_amounts,
                        load_plan.payer_keys,
                    ),
                )
            )
        if payout_ids := _with("pot_", named):
            rows = await self._tx.fetch(_each("payouts", "id", "$2", "receipt_id, refund_of"), tenant_id, payout_ids)
            named.update(_some(id for row in rows for id in row.values()))
        return named

    async def lock_receipts(self, load_plan: LoadPlan, named: set[str]) -> list[Receipt]:
        """Each comes with its family: what it reverses or was merged into, and all that reverse any of these."""
        spans = [(*what, start, end) for what, (start, end) in load_plan.spans.items()]
        return await self._take(
            Receipt,
            f"""WITH seed AS MATERIALIZED (SELECT ARRAY (
                    SELECT unnest($2::text[])
                    UNION ALL {_each("receipt_keys", "key", "$3", "receipt_id")}
                    UNION ALL {_each("receipts", "reverses_key", "$3")}
                    UNION ALL {_each("receipts", "payment_id", "$4")}
                    UNION ALL {_each("receipts", "order_id", "$5")}
                    UNION ALL {_each("receipts", "number", "$10")}
                    UNION ALL SELECT near.id
                    FROM unnest($6::bigint[], $7::boolean[], $8::timestamptz[], $9::timestamptz[])
                        AS span(amount, lacks_code, earliest, latest),
                    LATERAL (
                        SELECT id FROM receipts WHERE {_NEAR} AND network IS NOT NULL AND network_code IS NULL
                        UNION ALL
                        SELECT id FROM receipts WHERE {_NEAR} AND network_code IS NOT NULL AND span.lacks_code
                    ) AS near) AS ids),
                original AS MATERIALIZED (SELECT ARRAY (
                    {_each("receipts", "id", "(SELECT ids FROM seed)", _FAMILY)}) AS ids)
                SELECT unnest(ids) FROM original
                UNION ALL {_each("receipts", "reverses_id", "(SELECT ids FROM original)")}""",
            *(_with("rct_", named), load_plan.keys, _with("pay_", named), load_plan.whole_orders),
            *([span[column] for span in spans] for column in range(4)),
            load_plan.numbers,
        )

    async def lock_orders(self, load_plan: LoadPlan, receipts: list[Receipt], payment_ids: set[str]) -> list[Order]:
        return await self._take(
            Order,
            f"""SELECT unnest($2::text[])
                UNION ALL {_each("orders", "reference_key", "$3")}
                UNION ALL {_each("payments", "id", "$4", "order_id")}""",
            _with("ord_", load_plan.ids) | load_plan.whole_orders | _some(receipt.order_id for receipt in receipts),
            load_plan.references,
            payment_ids,
        )

    async def lock_payments(self, ids: set[str], orders: list[Order]) -> list[Payment]:
        return await self._take(
            Payment,
            f"""SELECT unnest($2::text[])
                UNION ALL {_each("payments", "order_id", "$3", where=_DECISIVE)}""",
            ids,
            [order.id for order in orders],
        )

    async def lock_payouts(self, ids: set[str], receipts: list[Receipt]) -> list[Payout]:
        payouts = await self._take(
            Payout,
            f"""SELECT unnest($2::text[])
                UNION ALL {_each("payouts", "refund_of", "$3", where="status IN ('pending', 'processing')")}""",
            ids | _some(receipt.payout_id for receipt in receipts),
            [receipt.id for receipt in receipts],
        )
        if any(each.receipt_id and each.receipt_id not in self._unit.rows for each in payouts if each.id in ids):
            raise Overtaken  # It was paid after we named its receipts, and it is too late to lock that one.
        if reserving := [payout.id for payout in payouts if payout.is_open]:
            await self._count("cause_id", reserving)
        return payouts

    async def _count(self, column: str, ids: list[str]) -> None:
        lines = _each("entries", column, "$2", f"{column}, debit, credit, amount_minor")
        for row in await self._tx.fetch(lines, self._unit.tenant_id, ids):
            self._unit.count(*row.values())

    async def read_customers(self, load_plan: LoadPlan, rows: list[Receipt | Order | Payment]) -> None:
        """Unlocked, since a credit needs no balance. `save` locks those whose balance falls."""
        if load_plan.payer_keys:
            known = await self._tx.fetch(
                _each("payers", "payer_key", "$2", "payer_key, customer_id"),
                self._unit.tenant_id,
                load_plan.payer_keys,
            )
            self._unit.payers = {row["payer_key"]: row["customer_id"] for row in known}
        await self._take(
            Customer,
            f"SELECT unnest($2::text[]) UNION ALL {_each('customers', 'account_key', '$3')}",
            _with("cus_", load_plan.ids) | _some(row.customer_id for row in rows) | set(self._unit.payers.values()),
            load_plan.references,
            lock=False,
        )

    async def read_receipt_details(self, receipts: list[Receipt]) -> None:
        if not receipts:
            return
        unit, ids = self._unit, [receipt.id for receipt in receipts]
        keys = _each("receipt_keys", "receipt_id", "$2", columns(ReceiptKey))
        for row in await self._tx.fetch(keys, unit.tenant_id, ids):
            claimed = unit.keys[row["leg"], row["key"]] = ReceiptKey(**row)
            unit.keys_of[claimed.receipt_id].append(claimed)
        await self._count("receipt_id", ids)

    async def read_reviews(self, load_plan: LoadPlan, rows: list[Receipt | Payout]) -> None:
        ids = {row.id for row in rows}
        await self._take(
            Review,
            f"""{_each("reviews", "subject", "$2")}
                UNION ALL {_each("reviews", "receipt_id", "$3", where="kind = 'lookalike'")}
                UNION ALL {_each("reviews", "lookalike_id", "$3")}
                UNION ALL {_each("reviews", "payout_id", "$4", where="kind = 'lookalike'")}""",
            *(load_plan.locks | load_plan.keys | load_plan.ids | ids, _with("rct_", ids), _with("pot_", ids)),
            lock=False,
        )

    async def read_terms(self) -> None:
        rows = await self._tx.fetch(
            """SELECT id, account, provider = ANY ($2) AS passes_money_on, books_from, shared, created_at
               FROM connections WHERE tenant_id = $1""",
            *(self._unit.tenant_id, _PASS_MONEY_ON),
        )
        self._unit.terms = {row["id"]: ConnectionTerms(**row) for row in rows}


_IN_FLIGHT = "(status = 'processing' OR failure ->> 'code' = 'not_paid')"
_PASS_MONEY_ON = [name for name, rail in RAILS.items() if rail.passes_money_on]
_PAYER_KEY = "'phone:' || encode(sha256(ltrim(phone, '+')::bytea), 'hex')"
_UNANSWERED = "code IS NOT NULL AND status IN ('processing', 'cancelled', 'abandoned')"
_FAMILY = "unnest(ARRAY[id, reverses_id, merged_into])"
_DECISIVE = "status IN ('pending', 'processing', 'completed')"
# No receipt's span is longer than a day, which bounds the index scan.
_NEAR = """tenant_id = $1 AND amount_minor = span.amount AND occurred_at <= span.latest
    AND occurred_until BETWEEN span.earliest AND span.latest + interval '1 day'"""


def _each(table: str, column: str, values: str, select: str = "id", where: str = "true", type: str = "text") -> str:
    """One index probe per value. `OFFSET 0` keeps it so, however small the table was when the plan was cached."""
    return f"""SELECT found.* FROM unnest({values}::{type}[]) AS wanted(value), LATERAL (
        SELECT {select} FROM {table} WHERE tenant_id = $1 AND {column} = wanted.value AND {where} OFFSET 0) AS found"""
