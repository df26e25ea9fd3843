"""The rows that one transaction has loaded, and every way to look one up.

A row that was never loaded must not look like a row that does not exist: a lookalike that is missed is a double credit.
So each look-up first checks that the load plan covers it, and raises `NotLoaded` otherwise.
"""

from collections import defaultdict
from collections.abc import Iterable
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
from risiti.books.rules import accounts
from risiti.books.rules.accounts import Account
from risiti.books.rules.load_plan import SETTLEMENTS, LoadPlan, Pool, Search
from risiti.common import phones
from risiti.common.money import Money
from risiti.errors import NotFound, Overtaken

R = TypeVar("R", bound=Versioned)
A = TypeVar("A", Payment, Payout)


class NotLoaded(Overtaken):
    """A rule asked about something that was not loaded.

    A row may have changed between the plan and its lock, so the transaction is tried again. If every try raises this,
    the plan has a bug.
    """


class LoadedRows:
    def __init__(self, plan: LoadPlan) -> None:
        self.plan = plan
        self._asked_ids = set(plan.ids)
        self._rows: dict[str, Versioned] = {}
        self._index: defaultdict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
        self._keys: dict[tuple[str, str], ReceiptKey] = {}
        self._keys_of: defaultdict[str, list[ReceiptKey]] = defaultdict(list)
        self._held_keys: set[str] = set()
        self._balances: defaultdict[str, defaultdict[Account, int]] = defaultdict(lambda: defaultdict(int))
        self._terms: dict[str, ConnectionTerms] = {}
        self._remembered: dict[str, str] = {}
        self._virtual_accounts: list[VirtualAccount] = []

    # For whoever loads

    def track(self, row: Versioned) -> None:
        self._rows[row.id] = row
        self._reindex(row, ())

    def track_key(self, claimed: ReceiptKey) -> None:
        self._keys[claimed.leg, claimed.key] = claimed
        self._keys_of[claimed.receipt_id].append(claimed)
        self._held_keys.add(claimed.key)

    def track_entry(self, row_id: str, debit: Account, credit: Account, amount_minor: int) -> None:
        """Adds to the balances of the receipt or the payout that the entry belongs to."""
        self._balances[row_id][debit] -= amount_minor
        self._balances[row_id][credit] += amount_minor

    def track_terms(self, terms: ConnectionTerms) -> None:
        self._terms[terms.id] = terms

    def track_remembered(self, payer_key: str, customer_id: str) -> None:
        self._remembered[payer_key] = customer_id

    def track_virtual_account(self, account: VirtualAccount) -> None:
        self._virtual_accounts.append(account)

    def note_asked_for(self, ids: Iterable[str]) -> None:
        """The plan's references led to these ids, and they were loaded as if the plan had listed them."""
        self._asked_ids.update(ids)

    def has(self, id: str) -> bool:
        return id in self._rows

    def _reindex(self, row: Versioned, before: tuple[tuple[Any, ...], ...]) -> None:
        labels = labels_of(row)
        for label in before:
            if label not in labels:
                del self._index[label][row.id]
        for label in labels:
            self._index[label][row.id] = row

    def _under(self, is_loaded: bool, *label: Any) -> list[Any]:
        if not is_loaded:
            raise NotLoaded(" ".join(map(str, label)))
        rows = self._index.get(label)
        return list(rows.values()) if rows else []

    # By id

    def find(self, kind: type[R], id: str | None) -> R | None:
        row = self._rows.get(id or "")
        if id and row is None and id not in self._asked_ids:
            raise NotLoaded(f"{kind.__name__} {id}")
        return row if isinstance(row, kind) else None

    def get(self, kind: type[R], id: str) -> R:
        if (row := self.find(kind, id)) is None:
            raise NotFound(kind.__name__.lower(), id)
        return row

    def terms_of(self, connection_id: str) -> ConnectionTerms:
        if connection_id not in self._terms:
            raise NotLoaded(f"connection {connection_id}")
        return self._terms[connection_id]

    # Customers and orders

    def customer_with_account(self, key: str) -> Customer | None:
        is_loaded = key in self.plan.references or key in self.plan.account_keys
        return next(iter(self._under(is_loaded, "account", key)), None)

    def customer_remembered_for(self, payer_key: str) -> str | None:
        if payer_key not in self.plan.payer_keys:
            raise NotLoaded(f"payer {payer_key}")
        return self._remembered.get(payer_key)

    def virtual_accounts_under(self, reference: str) -> list[VirtualAccount]:
        if reference not in self.plan.deposit_references:
            raise NotLoaded(f"virtual account {reference}")
        return [each for each in self._virtual_accounts if each.deposit_reference == reference]

    def orders_with_reference(self, key: str) -> list[Order]:
        return self._under(key in self.plan.references, "order reference", key)

    # Payments and payouts

    def payments_on(self, order: Order) -> list[Payment]:
        """Its open payment and its completed one are always among these. Those that ended unpaid may not be."""
        return self._under(self.has(order.id), "payments on", order.id)

    def prompt_with_code(self, key: str) -> Payment | None:
        return next(iter(self._under(key in self.plan.references or key in self.plan.codes, "code", key)), None)

    def payment_under_key(self, key: str) -> Payment | None:
        return next(iter(self._under(key in self.plan.payment_keys, "payment key", key)), None)

    def payment_with_reference(self, reference: str) -> Payment | None:
        return next(iter(self._under(reference in self.plan.payment_references, "payment reference", reference)), None)

    def prompts_to(self, payer_key: str) -> list[Payment]:
        return self._under(payer_key in self.plan.payer_keys, "prompts to", payer_key)

    def attempts_known_as(self, kind: type[A], reference: str) -> list[A]:
        """On whichever connection they were made."""
        return self._under(reference in self.plan.provider_references, kind, reference)

    def payouts_of_amount(self, amount: Money) -> list[Payout]:
        """All that are in flight are among these."""
        return self._under(amount.minor in self.plan.sent_amounts, "payouts of", amount)

    def open_refunds_of(self, receipt_id: str) -> list[Payout]:
        return [each for each in self._under(self.has(receipt_id), "refunds of", receipt_id) if each.is_open]

    # Receipts

    def receipt_under(self, leg: str, key: str) -> Receipt | None:
        if not self._knows_key(key):
            raise NotLoaded(f"key {key}")
        claimed = self._keys.get((leg, key))
        return self.get(Receipt, claimed.receipt_id) if claimed else None

    def _knows_key(self, key: str) -> bool:
        if key in self.plan.keys or key in self.plan.unlocked_keys or key in self._held_keys:
            return True
        # The rules make keys of their own: `<a dispute's key>/...` and `returned:<a payout's id>`. The receipts under
        # these reverse the dispute's payment or the payout, and so are loaded with it.
        return key.partition("/")[0] in self.plan.keys or self.has(key.rpartition(":")[2])

    def keys_of(self, receipt: Receipt) -> list[ReceiptKey]:
        return list(self._keys_of[receipt.id])

    def has_receipts_of(self, payment: Payment) -> bool:
        """A payment that the plan names comes with all its receipts. One that was reached from a receipt does not."""
        return payment.id in self._asked_ids

    def receipts_of(self, payment: Payment) -> list[Receipt]:
        return self._under(self.has_receipts_of(payment), "receipts of", payment.id)

    def has_receipts_on(self, order: Order) -> bool:
        """A clerk's entry comes with all the receipts of its order, since any notice of it may correct its amount."""
        entries = (each for each in self._under(True, "receipts on", order.id) if each.on_clerks_word)
        return order.id in self.plan.whole_orders or any(entries)

    def receipts_on(self, order: Order) -> list[Receipt]:
        """Those that name it, and those whose surplus went to it."""
        named = self._under(self.has_receipts_on(order), "receipts on", order.id)
        paid_in = (self._rows[id] for id, sums in self._balances.items() if sums.get(accounts.order(order.id)))
        return list(dict.fromkeys([*named, *(row for row in paid_in if isinstance(row, Receipt))]))

    def receipts_numbered(self, number: str) -> list[Receipt]:
        return self._under(number in self.plan.numbers, "number", number)

    def receipts_around(self, amount: Money, pool: Pool, search: Search) -> list[Receipt]:
        """At least those that `LoadPlan.around` asks for. The caller compares them."""
        return self._under(self.plan.covers(amount.minor, pool, search), pool, amount)

    def reversals_of(self, original: Receipt) -> list[Receipt]:
        return self._under(self.has(original.id), "reverses", original.id)

    def reversals_naming(self, key: str) -> list[Receipt]:
        """These may have come before their original."""
        return self._under(self._knows_key(key), "reverses", key)

    def balances(self, row: Receipt | Payout) -> defaultdict[Account, int]:
        """Credits less debits, by account, over the entries of one receipt or one payout."""
        return self._balances[row.id]

    def holdings(self, receipt: Receipt) -> dict[Account, int]:
        """Where the receipt's money rests now."""
        return {account: minor for account, minor in self.balances(receipt).items() if minor and account.holds_money}

    # Settlements

    def settlements(self) -> list[Settlement]:
        """Those that the plan names, and those that `LoadPlan.around_settlements` asks for."""
        return self._under(SETTLEMENTS in self.plan.locks, SETTLEMENTS)

    def settling_providers(self) -> set[str]:
        """The names of those that the tenant has connected, banks aside."""
        return {each.provider for each in self._terms.values() if not each.is_bank}

    # Reviews

    def reviews_about(self, subject: str) -> list[Review]:
        is_loaded = (
            subject in self.plan.locks
            or subject in self._asked_ids
            or self.has(subject)
            or self._knows_key(subject)
            or self._knows_key(subject.partition(" ")[2])
        )
        return self._under(is_loaded, "about", subject)

    def lookalike_reviews(self, twin: Receipt | Payout) -> list[Review]:
        """Those that ask, or once asked, whether this and something else are the same money."""
        return self._under(self.has(twin.id), "looks like", twin.id)

    def open_debts(self, customer_id: str) -> list[Review]:
        reviews = self._under(customer_id in self.plan.locked_customers, "debts of", customer_id)
        return [review for review in reviews if review.status == "open"]


def labels_of(row: Versioned) -> tuple[tuple[Any, ...], ...]:
    """The labels under which the look-ups above find a row. One that ends in None is never asked for."""
    labels: list[tuple[Any, ...]] = []
    match row:
        case Receipt():
            labels += [("receipts of", row.payment_id), ("receipts on", row.order_id), ("number", row.number)]
            labels += [("reverses", row.reverses_id), ("reverses", row.reverses_key)]
            if row.network:
                labels.append(("without code" if row.lacks_code else "with code", row.amount))
            if row.code_is_typed:
                labels.append(("typed code", row.amount))
            if row.at_bank:
                labels.append(("at bank", row.amount))
            if row.roughly_timed:
                labels.append(("roughly timed", row.amount))
            if row.is_clerks_reversal:
                labels.append(("reversed by clerk", row.amount))
            if (
                row.direction == "out"
                and row.leg != "fee"
                and not (row.payout_id or row.reverses_id or row.settlement_id)
            ):
                labels.append(("unexplained", row.amount))
        case Customer():
            labels.append(("account", row.account_key))
        case Order():
            labels.append(("order reference", row.reference_key))
        case Payment():
            references = {row.provider_reference, *(each["provider_reference"] for each in row.tries)}
            labels += [("payments on", row.order_id), *((Payment, each) for each in references)]
            labels += [("payment key", row.idempotency_key), ("payment reference", row.reference)]
            labels += [("code", row.code)] if row.code else []
            labels += [("prompts to", phones.payer_key(row.phone))] if row.code and row.phone else []
        case Payout():
            labels += [(Payout, each) for each in {row.provider_reference, row.provider_id}]
            labels += [("refunds of", row.refund_of)] if row.refund_of else []
            labels += [("payouts of", row.amount)] if row.destination else []
        case Settlement():
            labels.append((SETTLEMENTS,))
        case Review():
            labels.append(("about", row.subject))
            if row.kind == "lookalike" or row.lookalike_id:
                labels += [("looks like", id) for id in {row.receipt_id, row.payout_id, row.lookalike_id}]
            if row.kind == "negative_balance":
                labels.append(("debts of", row.customer_id))
    return tuple(label for label in labels if label[-1] is not None)
