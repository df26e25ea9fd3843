"""Locks and loads a unit of work. Every writer takes its locks here, in this one order, so writers cannot deadlock:

names that may have no row yet, receipts, orders, payments, payouts, customers.

Rows are locked `FOR NO KEY UPDATE`, since `FOR UPDATE` deadlocks against foreign-key checks. Sums are read in a later
statement than the lock that guards them, since the locking statement can see a stale sum.
"""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from risiti.books.model import (
    ConnectionTerms,
    Customer,
    Order,
    Payment,
    Payout,
    Receipt,
    ReceiptKey,
    Review,
    Settlement,
    Versioned,
    VirtualAccount,
)
from risiti.books.rules.accounts import Account
from risiti.books.rules.load_plan import SETTLEMENTS, LoadPlan, Pool
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store.save import table_of
from risiti.infra.db import Overtaken, Sql, columns, lock_id
from risiti.rails.registry import RAILS
from risiti.rails.virtual_accounts import OpensAccounts

R = TypeVar("R", bound=Versioned)


async def load(tx: Sql, unit: UnitOfWork) -> None:
    loader, plan = _Loader(tx, unit), unit.plan
    if plan.payments_alone:
        await loader.lock_payments(plan.ids, [])
        return
    await loader.lock_absent_rows(plan)
    named = await loader.name_rows(plan)
    settlements = await loader.read_settlements(plan) if SETTLEMENTS in plan.locks else []
    named.update(_postings_of(plan, settlements))
    unit.note_asked_for(named)
    receipts = await loader.lock_receipts(plan, named)
    await loader.read_receipt_details(receipts)
    payment_ids = _with("pay_", named) | _some(receipt.payment_id for receipt in receipts)
    orders = await loader.lock_orders(plan, receipts, payment_ids)
    payments = await loader.lock_payments(payment_ids, orders)
    payouts = await loader.lock_payouts(_with("pot_", named), receipts)
    await loader.lock_customers(plan)
    virtual_accounts = await loader.read_virtual_accounts(plan, await loader.read_terms())
    await loader.read_customers(plan, [*receipts, *orders, *payments, *virtual_accounts])
    await loader.read_reviews(plan, [*receipts, *payouts, *settlements])


async def lock_credit(tx: Sql, tenant_id: str, customer_id: str) -> tuple[Customer, dict[str, int]]:
    """A customer and their credit by currency. Nobody else can spend it until the transaction ends."""
    (row,) = await tx.fetch(
        f"SELECT {columns(Customer)} FROM customers WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE",
        *(tenant_id, customer_id),
    )
    balances = await tx.fetch("SELECT * FROM credit_of($1, $2)", tenant_id, customer_id)
    return Customer(**row), {each["currency"]: each["balance_minor"] for each in balances}


def _postings_of(plan: LoadPlan, settlements: list[Settlement]) -> set[str]:
    """Of those that the change may unmatch. A bank's notice unmatches none."""
    return {
        receipt_id
        for each in settlements
        if each.id in plan.ids
        or each.key in plan.settlement_keys
        or (plan.settlement_keys and each.is_on_persons_word)
        or (plan.with_postings and each.amount_minor in plan.settlement_amounts)
        for receipt_id in each.postings
    }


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
                LATERAL (SELECT {columns(kind)} FROM {table_of(kind)} WHERE tenant_id = $1 AND id = sorted.id
                         OFFSET 0 {"FOR NO KEY UPDATE" if lock else ""}) AS taken""",
            self._unit.tenant_id,
            *args,
        )
        taken = [kind(**row) for row in rows if not self._unit.has(row["id"])]
        for row in taken:
            self._unit.track(row)
        return taken

    async def lock_absent_rows(self, plan: LoadPlan) -> None:
        """A notice with no network code could be the same money as any of its amount, so it locks that amount alone."""
        tenant_id = self._unit.tenant_id
        exclusive = {lock_id(tenant_id, name): True for name in plan.locks | plan.keys}
        exclusive |= {lock_id(tenant_id, "account", key): True for key in plan.account_keys}
        for amount_minor, _ in plan.spans:
            lacks_code = (amount_minor, "with code") in plan.spans or (amount_minor, "at bank") in plan.spans
            exclusive[lock_id(tenant_id, amount_minor)] = lacks_code
        exclusive |= {lock_id(tenant_id, amount_minor): True for amount_minor in plan.locked_amounts}
        if exclusive:
            await self._tx.execute(
                """SELECT CASE WHEN alone THEN pg_advisory_xact_lock(id) ELSE pg_advisory_xact_lock_shared(id) END
                   FROM unnest($1::bigint[], $2::boolean[]) AS locks(id, alone)""",
                *zip(*sorted(exclusive.items()), strict=True),
            )

    async def name_rows(self, plan: LoadPlan) -> set[str]:
        """Finds the ids that the plan's references lead to. It needs no lock, since a reference is set only once."""
        named, tenant_id = set(plan.ids), self._unit.tenant_id
        if plan.references or plan.provider_references or plan.sent_amounts or plan.payer_keys:
            named.update(
                await self._tx.fetchval(
                    f"""SELECT ARRAY ({_each("payments", "code", "$2")}
                        UNION ALL {_each("payments", "provider_reference", "$3")}
                        UNION ALL {_each("try_references", "provider_reference", "$3", "payment_id")}
                        UNION ALL {_each("payments", _PAYER_KEY, "$5", where=_UNANSWERED)}
                        UNION ALL {_each("payouts", "provider_reference", "$3")}
                        UNION ALL {_each("payouts", "provider_id", "$3")}
                        UNION ALL {_each("payouts", "amount_minor", "$4", where=_IN_FLIGHT, type="bigint")})""",
                    *(
                        tenant_id,
                        plan.references,
                        plan.provider_references,
                        plan.sent_amounts,
                        plan.payer_keys,
                    ),
                )
            )
        if plan.locked_customers:  # A debt's review is guarded by its receipt, which is locked before any customer.
            debts = _each("reviews", "customer_id", "$2", "receipt_id", "kind = 'negative_balance' AND status = 'open'")
            named.update(row["receipt_id"] for row in await self._tx.fetch(debts, tenant_id, plan.locked_customers))
        if payout_ids := _with("pot_", named):
            rows = await self._tx.fetch(_each("payouts", "id", "$2", "receipt_id, refund_of"), tenant_id, payout_ids)
            named.update(_some(id for row in rows for id in row.values()))
        return named

    async def read_settlements(self, plan: LoadPlan) -> list[Settlement]:
        """One advisory lock guards them all. Those that the plan's receipts are matched with come too."""
        awaited = "in_transit_minor + confirmed_minor + lost_minor > 0" if plan.awaited_settlements else "false"
        return await self._take(
            Settlement,
            f"""SELECT unnest($2::text[])
                UNION ALL {_each("settlements", "key", "$3")}
                UNION ALL {_each("receipts", "id", "$4", "settlement_id")}
                UNION ALL SELECT id FROM settlements
                WHERE tenant_id = $1 AND occurred_at BETWEEN ($5::timestamptz[])[1] AND ($5::timestamptz[])[2]
                    AND (amount_minor = ANY ($6) OR upper(number) = ANY ($7) OR key LIKE 'staff:%'
                         OR {awaited})""",
            *(_with("stl_", plan.ids), plan.settlement_keys, _with("rct_", plan.ids)),
            *(list(plan.settlement_span or ()), plan.settlement_amounts, plan.settlement_numbers),
            lock=False,
        )

    async def lock_receipts(self, plan: LoadPlan, named: set[str]) -> list[Receipt]:
        """Each comes with its family: what it reverses or was merged into, and all that reverse any of these.

        A clerk's entry also brings the other receipts of its order.
        """
        spans = [(*what, start, end) for what, (start, end) in plan.spans.items()]
        return await self._take(
            Receipt,
            f"""WITH seed AS MATERIALIZED (SELECT ARRAY (
                    SELECT unnest($2::text[])
                    UNION ALL {_each("receipt_keys", "key", "$11", "receipt_id")}
                    UNION ALL {_each("receipts", "reverses_key", "$3")}
                    UNION ALL {_each("receipts", "payment_id", "$4")}
                    UNION ALL {_each("receipts", "order_id", "$5")}
                    UNION ALL {_each("entries", "credit", _AS_ACCOUNTS, "receipt_id", "memo = 'surplus'")}
                    UNION ALL {_each("receipts", "number", "$10")}
                    UNION ALL SELECT near.id
                    FROM unnest($6::bigint[], $7::text[], $8::timestamptz[], $9::timestamptz[])
                        AS span(amount, pool, earliest, latest),
                    LATERAL ({_IN_POOL}) AS near) AS ids),
                family AS MATERIALIZED (SELECT ARRAY (
                    {_each("receipts", "id", "(SELECT ids FROM seed)", _FAMILY)}) AS ids),
                entered_for AS MATERIALIZED (SELECT ARRAY (
                    {_each("receipts", "id", "(SELECT ids FROM family)", "order_id", "on_clerks_word")}) AS ids),
                original AS MATERIALIZED (SELECT (SELECT ids FROM family) || ARRAY (
                    {_each("receipts", "order_id", "(SELECT ids FROM entered_for)")}) AS ids)
                SELECT unnest(ids) FROM original
                UNION ALL {_each("receipts", "reverses_id", "(SELECT ids FROM original)")}""",
            *(_with("rct_", named), plan.keys, _with("pay_", named), plan.whole_orders),
            *([span[column] for span in spans] for column in range(4)),
            *(plan.numbers, plan.keys | plan.unlocked_keys),
        )

    async def lock_orders(self, plan: LoadPlan, receipts: list[Receipt], payment_ids: set[str]) -> list[Order]:
        named = _some(receipt.order_id for receipt in receipts)
        paid = _some(account.order_id for receipt in receipts for account in self._unit.balances(receipt))
        return await self._take(
            Order,
            f"""SELECT unnest($2::text[])
                UNION ALL {_each("orders", "reference_key", "$3")}
                UNION ALL {_each("payments", "id", "$4", "order_id")}""",
            _with("ord_", plan.ids) | plan.whole_orders | named | paid,
            plan.references,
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
        if any(each.receipt_id and not self._unit.has(each.receipt_id) for each in payouts if each.id in ids):
            raise Overtaken  # It was paid after we named its receipts, and it is too late to lock that one.
        if with_balances := [payout.id for payout in payouts if payout.is_open or payout.customer_id]:
            await self._read_balances("cause_id", with_balances)
        return payouts

    async def _read_balances(self, column: str, ids: list[str]) -> None:
        lines = _each("entries", column, "$2", f"{column}, debit, credit, amount_minor")
        for row in await self._tx.fetch(lines, self._unit.tenant_id, ids):
            debit, credit = Account.parse(row["debit"]), Account.parse(row["credit"])
            self._unit.track_entry(row[column], debit, credit, row["amount_minor"])

    async def lock_customers(self, plan: LoadPlan) -> None:
        ids = f"SELECT unnest($2::text[]) UNION ALL {_each('customers', 'account_key', '$3')}"
        await self._take(Customer, ids, plan.locked_customers, plan.account_keys)

    async def read_customers(self, plan: LoadPlan, rows: list[Receipt | Order | Payment | VirtualAccount]) -> None:
        """These are not locked, since adding to a credit needs no balance."""
        remembered = {}
        if plan.payer_keys:
            known = await self._tx.fetch(
                _each("payers", "payer_key", "$2", "payer_key, customer_id"),
                self._unit.tenant_id,
                plan.payer_keys,
            )
            remembered = {row["payer_key"]: row["customer_id"] for row in known}
            self._unit.track_remembered(remembered)
        await self._take(
            Customer,
            f"SELECT unnest($2::text[]) UNION ALL {_each('customers', 'account_key', '$3')}",
            (_with("cus_", plan.ids) | _some(row.customer_id for row in rows) | {*remembered.values()})
            - plan.locked_customers,
            plan.references,
            lock=False,
        )

    async def read_receipt_details(self, receipts: list[Receipt]) -> None:
        if not receipts:
            return
        unit, ids = self._unit, [receipt.id for receipt in receipts]
        keys = _each("receipt_keys", "receipt_id", "$2", columns(ReceiptKey))
        for row in await self._tx.fetch(keys, unit.tenant_id, ids):
            unit.track_key(ReceiptKey(**row))
        await self._read_balances("receipt_id", ids)

    async def read_reviews(self, plan: LoadPlan, rows: list[Receipt | Payout | Settlement]) -> None:
        ids = {row.id for row in rows}
        await self._take(
            Review,
            f"""{_each("reviews", "subject", "$2")}
                UNION ALL {_each("reviews", "receipt_id", "$3", where="kind = 'lookalike'")}
                UNION ALL {_each("reviews", "lookalike_id", "$3")}
                UNION ALL {_each("reviews", "payout_id", "$4", where="kind = 'lookalike'")}""",
            *(plan.locks | plan.keys | plan.ids | ids, _with("rct_", ids), _with("pot_", ids)),
            lock=False,
        )

    async def read_terms(self) -> list[ConnectionTerms]:
        rows = await self._tx.fetch(
            """SELECT id, provider, account, provider = ANY ($2) AS passes_money_on, books_from, shared, created_at,
                   provider = ANY ($3) AS settles_payments, provider = ANY ($4) AS is_bank
               FROM connections WHERE tenant_id = $1""",
            *(self._unit.tenant_id, _PASS_MONEY_ON, _SETTLE_PAYMENTS, _BANKS),
        )
        terms = [ConnectionTerms(**row) for row in rows]
        self._unit.track_terms(terms)
        return terms

    async def read_virtual_accounts(self, plan: LoadPlan, terms: list[ConnectionTerms]) -> list[VirtualAccount]:
        """These are not locked, since none ever changes its customer. A tenant that can have none is spared a query."""
        if not (plan.deposit_references and any(each.provider in _OPEN_ACCOUNTS for each in terms)):
            return []
        wanted = "connection_id, customer_id, deposit_reference, account_holder, status = 'active' AS is_active"
        query = _each("virtual_accounts", "deposit_reference", "$2", wanted)
        rows = await self._tx.fetch(query, self._unit.tenant_id, plan.deposit_references)
        found = [VirtualAccount(**row) for row in rows]
        self._unit.track_virtual_accounts(found)
        return found


_IN_FLIGHT = "(status = 'processing' OR failure ->> 'code' = 'not_paid')"
_PASS_MONEY_ON = [name for name, rail in RAILS.items() if rail.passes_money_on]
_SETTLE_PAYMENTS = [name for name, rail in RAILS.items() if rail.settles_payments]
_BANKS = [name for name, rail in RAILS.items() if rail.is_bank]
_OPEN_ACCOUNTS = [name for name, rail in RAILS.items() if issubclass(rail, OpensAccounts)]
_PAYER_KEY = "'phone:' || encode(sha256(ltrim(phone, '+')::bytea), 'hex')"
_UNANSWERED = "code IS NOT NULL AND status IN ('processing', 'cancelled', 'abandoned')"
_AS_ACCOUNTS = "ARRAY (SELECT 'order:' || unnest($5::text[]))"
_FAMILY = "unnest(ARRAY[id, reverses_id, merged_into])"
_DECISIVE = "status IN ('pending', 'processing', 'completed')"
# No receipt's span is longer than a day, which bounds the index scan.
_NEAR = """tenant_id = $1 AND amount_minor = span.amount AND occurred_at <= span.latest
    AND occurred_until BETWEEN span.earliest AND span.latest + interval '1 day'"""
# Each condition is that of a partial index.
_POOLS: dict[Pool, str] = {
    "without code": "network IS NOT NULL AND network_code IS NULL",
    "with code": "network_code IS NOT NULL",
    "typed code": "code_is_typed",
    "at bank": "at_bank",
    "roughly timed": "roughly_timed",
    "reversed by clerk": "on_clerks_word AND leg = 'reversal'",
    "unexplained": "direction = 'out' AND leg <> 'fee' AND payout_id IS NULL AND reverses_id IS NULL",
}
_IN_POOL = " UNION ALL ".join(
    f"SELECT id FROM receipts WHERE span.pool = '{pool}' AND {_NEAR} AND {where}" for pool, where in _POOLS.items()
)


def _each(table: str, column: str, values: str, select: str = "id", where: str = "true", type: str = "text") -> str:
    """One index probe per value. `OFFSET 0` keeps it so, however small the table was when the plan was cached."""
    return f"""SELECT found.* FROM unnest({values}::{type}[]) AS wanted(value), LATERAL (
        SELECT {select} FROM {table} WHERE tenant_id = $1 AND {column} = wanted.value AND {where} OFFSET 0) AS found"""
