"""Locks and loads units of work, of any number of tenants, with one statement for each step.

Every writer takes its locks here, in this one order, so writers cannot deadlock: names that may have no row yet,
receipts, orders, payments, payouts, customers. Within each kind, rows are locked in the order of tenant and id.

Rows are locked `FOR NO KEY UPDATE`, since `FOR UPDATE` deadlocks against foreign-key checks. Sums are read in a later
statement than the lock that guards them, since the locking statement can see a stale sum.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from operator import itemgetter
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
from risiti.books.rules.load_plan import SETTLEMENTS, LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store import queries
from risiti.books.store.save import table_of
from risiti.infra.db import Lookup, Overtaken, Sql, by, columns, lock_id, look_up, row_as, unnested
from risiti.infra.db.lookups import source
from risiti.rails.registry import RAILS

R = TypeVar("R", bound=Versioned)
Ids = set[tuple[str, str]]
"""Each is a tenant's id, and the id of one of its rows."""


async def load(tx: Sql, units: Sequence[UnitOfWork]) -> None:
    """Takes one unit for each tenant. A step that has nothing to look for makes no round trip."""
    loader = _Loader(tx, units)
    named, lone_payments = loader.wanted(lambda plan: plan.ids), loader.wanted(lambda plan: plan.lone_payments)
    if all(unit.plan.lone_payments and unit.plan == LoadPlan(lone_payments=unit.plan.lone_payments) for unit in units):
        await loader.take(Payment, lone_payments)
        return
    await loader.lock_absent_rows()
    attempts, found = await loader.find_ids()
    named |= attempts
    named |= await loader.find_receipts_of_payouts(_with("pot_", named))
    settlements = await loader.read_settlements()
    named |= {(each.tenant_id, id) for each in settlements for id in _postings_of(loader.plans[each.tenant_id], each)}
    for tenant_id, id in named:
        loader.units[tenant_id].note_asked_for([id])
    receipts = await loader.lock_receipts(_with("rct_", named | found), _with("pay_", named))
    await loader.read_receipt_details(receipts)
    payment_ids = _with("pay_", named) | _links(receipts, "payment_id")
    orders = await loader.lock_orders(_with("ord_", named | found), receipts, payment_ids)
    payments = await loader.lock_payments(payment_ids | lone_payments, orders)
    payouts = await loader.lock_payouts(_with("pot_", named), receipts)
    await loader.lock_customers()
    customer_ids = _with("cus_", named | found) | _links([*receipts, *orders, *payments], "customer_id")
    await loader.read_unlocked_rows(customer_ids, _links([*receipts, *payouts, *settlements], "id"))


async def lock_credit(tx: Sql, tenant_id: str, customer_id: str) -> tuple[Customer, dict[str, int]]:
    """A customer and their credit by currency. Nobody else can spend it until the transaction ends."""
    (row,) = await tx.fetch(
        f"SELECT {columns(Customer)} FROM customers WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE",
        *(tenant_id, customer_id),
    )
    balances = await tx.fetch("SELECT * FROM credit_of($1, $2)", tenant_id, customer_id)
    return Customer(**row), {each["currency"]: each["balance_minor"] for each in balances}


def _postings_of(plan: LoadPlan, settlement: Settlement) -> Iterable[str]:
    """If the change may unmatch it. A bank's notice unmatches none."""
    may_unmatch = (
        settlement.id in plan.ids
        or settlement.key in plan.settlement_keys
        or (plan.settlement_keys and settlement.is_on_persons_word)
        or (plan.with_postings and settlement.amount_minor in plan.settlement_amounts)
    )
    return settlement.postings if may_unmatch else ()


def _links(rows: Iterable[Versioned], field: str) -> Ids:
    return {(row.tenant_id, id) for row in rows if (id := getattr(row, field))}


def _with(prefix: str, ids: Ids) -> Ids:
    return {each for each in ids if each[1].startswith(prefix)}


def _ids_in(found: Iterable[Sequence[tuple[Any, ...]]]) -> Ids:
    return {(tenant_id, id) for rows in found for tenant_id, *ids in rows for id in ids if id}


class _Loader:
    def __init__(self, tx: Sql, units: Sequence[UnitOfWork]) -> None:
        self._tx = tx
        self.units = {unit.tenant_id: unit for unit in units}
        self.plans = {unit.tenant_id: unit.plan for unit in units}

    def wanted(self, values_of: Callable[[LoadPlan], Iterable[Any]]) -> set[tuple[str, Any]]:
        return {(tenant_id, value) for tenant_id, plan in self.plans.items() for value in values_of(plan)}

    def _track(self, kind: type[R], rows: Iterable[Sequence[Any]]) -> list[R]:
        tracked = []
        for values in rows:
            row = row_as(kind, values)
            if not (unit := self.units[row.tenant_id]).has(row.id):
                unit.track(row)
                tracked.append(row)
        return tracked

    async def take(
        self, kind: type[R], ids: Ids, *lookups: Lookup, chosen: str = "SELECT * FROM named", lock: bool = True
    ) -> list[R]:
        """The rows that have these ids or those that the look-ups find. `chosen` may add to these `named` ones."""
        args: list[Any] = []
        every = [each for each in (Lookup("SELECT wanted.value", ids), *lookups) if each.wanted]
        if not every:
            return []
        named = " UNION ALL ".join(f"SELECT wanted.tenant_id, found.* FROM {source(each, args)}" for each in every)
        rows = await self._tx.fetch(
            f"""WITH named(tenant_id, id) AS ({named})
                SELECT taken.* FROM (SELECT DISTINCT * FROM ({chosen}) AS chosen ORDER BY 1, 2) AS sorted,
                LATERAL (SELECT {columns(kind)} FROM {table_of(kind)} WHERE tenant_id = sorted.tenant_id
                         AND id = sorted.id OFFSET 0 {"FOR NO KEY UPDATE" if lock else ""}) AS taken""",
            *args,
        )
        return self._track(kind, (tuple(row.values()) for row in rows))

    async def lock_absent_rows(self) -> None:
        """A notice with no network code could be the same money as any of its amount, so it locks that amount alone."""
        exclusive = {}
        for tenant_id, plan in self.plans.items():
            for amount_minor, _ in plan.searches:
                lacks_code = (amount_minor, "with code") in plan.searches or (amount_minor, "at bank") in plan.searches
                exclusive[lock_id(tenant_id, amount_minor)] = lacks_code
            for name in (*plan.locks, *plan.keys, *plan.locked_amounts):
                exclusive[lock_id(tenant_id, name)] = True
            for key in plan.account_keys:
                exclusive[lock_id(tenant_id, "account", key)] = True
        if exclusive:
            await self._tx.execute(
                f"""SELECT CASE WHEN alone THEN pg_advisory_xact_lock(id) ELSE pg_advisory_xact_lock_shared(id) END
                    FROM {unnested(("bigint", "boolean"))} AS locks(id, alone)""",
                *zip(*sorted(exclusive.items()), strict=True),
            )

    async def find_ids(self) -> tuple[Ids, Ids]:
        """Where the plans' references lead. It needs no lock, since a reference is set only once.

        The first set is loaded as if the plans had listed it. The second has the other receipts, orders and customers.
        """
        references = self.wanted(lambda plan: plan.references)
        known_as = self.wanted(lambda plan: plan.provider_references)
        payer_keys = self.wanted(lambda plan: plan.payer_keys)
        keys, whole_orders = self.wanted(lambda plan: plan.keys), self.wanted(lambda plan: plan.whole_orders)
        searches = [
            (id, *what, search)
            for id, plan in self.plans.items()
            for what, planned in plan.searches.items()
            for search in planned.values()
        ]
        named = (
            by("payments", "code", references | self.wanted(lambda plan: plan.codes)),
            by("payments", "idempotency_key", self.wanted(lambda plan: plan.payment_keys)),
            by("payments", "reference", self.wanted(lambda plan: plan.payment_references)),
            by("payments", "provider_reference", known_as),
            by("try_references", "provider_reference", known_as, "payment_id"),
            queries.unanswered_prompts(payer_keys),
            by("payouts", "provider_reference", known_as),
            by("payouts", "provider_id", known_as),
            queries.payouts_in_flight(self.wanted(lambda plan: plan.sent_amounts)),
            # A debt's review is guarded by its receipt, which is locked before any customer.
            queries.receipts_of_debts(self.wanted(lambda plan: plan.locked_customers)),
        )
        payers, virtual_accounts, *found = await look_up(
            self._tx,
            by("payers", "payer_key", payer_keys, "payer_key, customer_id"),
            queries.virtual_accounts(self.wanted(lambda plan: plan.deposit_references)),
            *named,
            by("receipt_keys", "key", keys | self.wanted(lambda plan: plan.unlocked_keys), "receipt_id"),
            by("receipts", "reverses_key", keys),
            by("receipts", "number", self.wanted(lambda plan: plan.numbers)),
            by("receipts", "order_id", whole_orders),
            queries.surpluses_paid_to(whole_orders),
            *queries.receipts_in_pools(searches),
            by("orders", "reference_key", references),
        )
        others = _ids_in(found[len(named) :]) | whole_orders
        for tenant_id, payer_key, customer_id in payers:
            self.units[tenant_id].track_remembered(payer_key, customer_id)
            others.add((tenant_id, customer_id))
        for tenant_id, *values in virtual_accounts:  # These need no lock, since none ever changes its customer.
            self.units[tenant_id].track_virtual_account(account := VirtualAccount(*values))
            others.add((tenant_id, account.customer_id))
        return _ids_in(found[: len(named)]), others

    async def find_receipts_of_payouts(self, ids: Ids) -> Ids:
        return _ids_in(await look_up(self._tx, by("payouts", "id", ids, "receipt_id, refund_of")))

    async def read_settlements(self) -> list[Settlement]:
        """One advisory lock guards all of a tenant's. Those that the plan's receipts are matched with come too."""
        found = []
        for tenant_id, plan in self.plans.items():
            if SETTLEMENTS in plan.locks:
                ids = {(tenant_id, id) for id in plan.ids}
                found += await self.take(
                    Settlement,
                    _with("stl_", ids),
                    by("settlements", "key", [(tenant_id, key) for key in plan.settlement_keys]),
                    by("receipts", "id", _with("rct_", ids), "settlement_id"),
                    queries.settlements_around(
                        tenant_id,
                        plan.settlement_span,
                        plan.settlement_amounts,
                        plan.settlement_numbers,
                        awaited=plan.awaited_settlements,
                    ),
                    lock=False,
                )
        return found

    async def lock_receipts(self, ids: Ids, payment_ids: Ids) -> list[Receipt]:
        return await self.take(Receipt, ids, by("receipts", "payment_id", payment_ids), chosen=queries.WITH_FAMILIES)

    async def read_receipt_details(self, receipts: list[Receipt]) -> None:
        ids = _links(receipts, "id")
        keys, lines = await look_up(
            self._tx, by("receipt_keys", "receipt_id", ids, columns(ReceiptKey)), queries.entries("receipt_id", ids)
        )
        for tenant_id, *values in keys:
            self.units[tenant_id].track_key(ReceiptKey(*values))
        self._track_entries(lines)

    def _track_entries(self, lines: list[tuple[Any, ...]]) -> None:
        for tenant_id, row_id, debit, credit, amount_minor in lines:
            self.units[tenant_id].track_entry(row_id, Account.parse(debit), Account.parse(credit), amount_minor)

    async def lock_orders(self, ids: Ids, receipts: list[Receipt], payment_ids: Ids) -> list[Order]:
        paid = {
            (receipt.tenant_id, account.order_id)
            for receipt in receipts
            for account in self.units[receipt.tenant_id].balances(receipt)
            if account.order_id
        }
        of_payments = by("payments", "id", payment_ids, "order_id")
        return await self.take(Order, ids | _links(receipts, "order_id") | paid, of_payments)

    async def lock_payments(self, ids: Ids, orders: list[Order]) -> list[Payment]:
        return await self.take(Payment, ids, queries.decisive_payments(_links(orders, "id")))

    async def lock_payouts(self, ids: Ids, receipts: list[Receipt]) -> list[Payout]:
        open_refunds = queries.open_refunds(_links(receipts, "id"))
        payouts = await self.take(Payout, ids | _links(receipts, "payout_id"), open_refunds)
        paid_by = _links((each for each in payouts if (each.tenant_id, each.id) in ids), "receipt_id")
        if not all(self.units[tenant_id].has(id) for tenant_id, id in paid_by):
            raise Overtaken  # It was paid after we named its receipts, and it is too late to lock that one.
        with_balances = _links((payout for payout in payouts if payout.is_open or payout.customer_id), "id")
        self._track_entries(*await look_up(self._tx, queries.entries("cause_id", with_balances)))
        return payouts

    async def lock_customers(self) -> None:
        by_account = by("customers", "account_key", self.wanted(lambda plan: plan.account_keys))
        await self.take(Customer, self.wanted(lambda plan: plan.locked_customers), by_account)

    async def read_unlocked_rows(self, customer_ids: Ids, subjects: Ids) -> None:
        """Adding to a customer's credit needs no lock on them. A review is guarded by the lock on its subject."""
        customer, review, is_lookalike = columns(Customer), columns(Review), "kind = 'lookalike'"
        terms, by_id, by_account, *reviews = await look_up(
            self._tx,
            Lookup(_TERMS, [(id,) for id in self.units], ()),
            by("customers", "id", customer_ids - self.wanted(lambda plan: plan.locked_customers), customer),
            by("customers", "account_key", self.wanted(lambda plan: plan.references), customer),
            by("reviews", "subject", self.wanted(lambda plan: (*plan.locks, *plan.keys, *plan.ids)) | subjects, review),
            by("reviews", "receipt_id", _with("rct_", subjects), review, is_lookalike),
            by("reviews", "lookalike_id", _with("rct_", subjects), review),
            by("reviews", "payout_id", _with("pot_", subjects), review, is_lookalike),
        )
        for tenant_id, *values in terms:
            self.units[tenant_id].track_terms(_terms(*values))
        self._track(Customer, sorted((row[1:] for row in by_id + by_account), key=_ID))
        self._track(Review, sorted((row[1:] for rows in reviews for row in rows), key=_ID))


_ID = itemgetter(0, 1)  # Every row begins with its tenant and its id.
_TERMS = """SELECT id, provider, account, books_from, shared, created_at FROM connections
    WHERE tenant_id = wanted.tenant_id"""


def _terms(
    id: str, provider: str, account: str, books_from: datetime | None, shared: bool, created_at: datetime
) -> ConnectionTerms:
    rail = RAILS[provider]
    return ConnectionTerms(
        id, provider, account, rail.passes_money_on, books_from, shared, created_at, rail.settles_payments, rail.is_bank
    )
