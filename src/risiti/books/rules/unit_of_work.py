"""A folio is the locked rows that one transaction works on, and all that it means to write. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from risiti.books.model import (
    ConnectionTerms,
    Customer,
    Entry,
    Order,
    Payment,
    Payout,
    Receipt,
    ReceiptKey,
    Review,
    ReviewKind,
    StoredNotice,
    Versioned,
)
from risiti.books.rules import accounts, payers
from risiti.books.views import OrderView, PaymentView, PayoutView, ReceiptView, ReviewView
from risiti.common.errors import NotFound
from risiti.common.fields import View
from risiti.common.ids import new_id
from risiti.common.money import Money
from risiti.infra.audit import Actor, Change, change
from risiti.outbox import Event, NewJob

R = TypeVar("R", bound=Versioned)

_VIEWS: dict[type, type[View]] = {
    Order: OrderView,
    Payment: PaymentView,
    Payout: PayoutView,
    Receipt: ReceiptView,
    Review: ReviewView,
}


@dataclass(slots=True)
class Writes:
    new: dict[str, Versioned] = field(default_factory=dict)
    versions_read: dict[str, int] = field(default_factory=dict)
    """Of the stored rows that changed."""
    new_keys: list[ReceiptKey] = field(default_factory=list)
    dropped_keys: list[ReceiptKey] = field(default_factory=list)
    moved_keys: list[ReceiptKey] = field(default_factory=list)
    payers: dict[str, str] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    notices: list[StoredNotice] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    jobs: list[NewJob] = field(default_factory=list)


class UnitOfWork:
    def __init__(self, actor: Actor, now: datetime) -> None:
        self.actor = actor
        self.tenant_id = actor.tenant_id
        self.now = now
        self.rows: dict[str, Versioned] = {}
        self.terms: dict[str, ConnectionTerms] = {}
        self.payers: dict[str, str] = {}
        self.keys: dict[tuple[str, str], ReceiptKey] = {}
        self.keys_of: defaultdict[str, list[ReceiptKey]] = defaultdict(list)
        self.writes = Writes()
        self.revision = 0
        """Rises whenever a row is added or changed."""
        self._balances: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._filed: defaultdict[tuple[type, object], list[Any]] = defaultdict(list)
        self._announced: list[tuple[str, Versioned]] = []

    # Finding

    def track(self, row: Versioned) -> None:
        self.rows[row.id] = row
        for label in _labels(row):
            self.file(row, label)

    def file(self, row: Versioned, label: object) -> None:
        if label is not None and row not in self._filed[type(row), label][-1:]:
            self._filed[type(row), label].append(row)

    def filed(self, kind: type[R], label: object) -> list[R]:
        """Rows under a label from `_labels`."""
        return self._filed.get((kind, label), [])

    def find(self, kind: type[R], id: str | None) -> R | None:
        row = self.rows.get(id or "")
        return row if isinstance(row, kind) else None

    def get(self, kind: type[R], id: str) -> R:
        if (row := self.find(kind, id)) is None:
            raise NotFound(kind.__name__.lower(), id)
        return row

    def receipt_under(self, leg: str, key: str) -> Receipt | None:
        claimed = self.keys.get((leg, key))
        return self.get(Receipt, claimed.receipt_id) if claimed else None

    def holdings(self, receipt: Receipt) -> dict[str, int]:
        """Where the receipt's money rests now."""
        held = self.balances(receipt).items()
        return {account: minor for account, minor in held if minor and accounts.holds_money(account)}

    def balances(self, row: Receipt | Payout) -> defaultdict[str, int]:
        """Credits less debits, by account, over the entries of one receipt or one payout."""
        return self._balances[row.id]

    def count(self, row_id: str, debit: str, credit: str, amount_minor: int) -> None:
        self._balances[row_id][debit] -= amount_minor
        self._balances[row_id][credit] += amount_minor

    # Changing

    @contextmanager
    def step_by(self, actor: Actor) -> Iterator[None]:
        """One step. Its events show each row as the step left it."""
        self.actor = actor
        yield
        for type_, row in self._announced:
            data = _VIEWS[type(row)].model_validate(row).model_dump(by_alias=True)
            event = Event(self.tenant_id, type_, row.id, data, self.now)
            if fact := self._fact(type_, row):
                event.name_after(fact)
            self.writes.events.append(event)
        self._announced.clear()

    def _fact(self, type_: str, row: Versioned) -> tuple[str, ...]:
        """Names what happens once, by what the merchant or the provider would give again after a restore."""
        match row:
            case Order():
                return (row.reference,)
            case Payment():
                return (row.idempotency_key,)
            case Payout() if type_ != "payout.needs_otp":
                return row.kind, row.idempotency_key
            case Receipt() if type_ == "receipt.recorded" and self.keys_of[row.id]:
                return self.keys_of[row.id][0].leg, self.keys_of[row.id][0].key
            case Receipt() if type_ == "receipt.reversed":
                return str(row.connection_id), row.direction, row.label, str(row.reversed_minor)
        return ()

    def add(self, kind: type[R], prefix: str, /, **fields: Any) -> R:
        row = kind(tenant_id=self.tenant_id, id=new_id(prefix), created_at=self.now, **fields)
        self.writes.new[row.id] = row
        self.track(row)
        self.revision += 1
        return row

    def change(self, row: Versioned, **fields: Any) -> None:
        if all(getattr(row, name) == value for name, value in fields.items()):
            return
        if row.id not in self.writes.new:
            self.writes.versions_read.setdefault(row.id, row.version)
        for name, value in fields.items():
            setattr(row, name, value)
        row.version += 1
        self.revision += 1

    def set_status(
        self, row: Order | Payment | Payout | Review, status: str, note: str | None = None, **fields: Any
    ) -> None:
        self.audit(row, row.status, status, note)
        self.change(row, status=status, **fields)

    def audit(self, row: Versioned, before: str | None, after: str, note: str | None = None) -> None:
        self.writes.changes.append(change(self.actor, self.now, row.id, before, after, note))

    def emit(self, type_: str, row: Versioned) -> None:
        self._announced.append((type_, row))

    def post(
        self,
        debit: str,
        credit: str,
        amount: Money,
        memo: str,
        receipt: Receipt | None,
        cause_id: str | None = None,
    ) -> None:
        if amount.minor == 0 or debit == credit:
            return
        receipt_id = receipt.id if receipt else None
        self.writes.entries.append(
            Entry(
                self.tenant_id, new_id("ent"), debit, credit, amount.minor, amount.currency, memo, receipt_id,
                cause_id, self.now,
            )
        )  # fmt: skip
        for row_id in filter(None, (receipt_id, cause_id)):
            self.count(row_id, debit, credit, amount.minor)

    def claim(self, receipt: Receipt, leg: str, key: str) -> None:
        claimed = self.keys[leg, key] = ReceiptKey(self.tenant_id, leg, key, receipt.id)
        self.keys_of[receipt.id].append(claimed)
        self.writes.new_keys.append(claimed)
        self.revision += 1

    def release_key(self, claimed: ReceiptKey) -> None:
        del self.keys[claimed.leg, claimed.key]
        self.keys_of[claimed.receipt_id].remove(claimed)
        if claimed in self.writes.new_keys:
            self.writes.new_keys.remove(claimed)
        else:
            self.writes.dropped_keys.append(claimed)

    def move_keys(self, void: Receipt, kept: Receipt) -> None:
        for claimed in self.keys_of.pop(void.id, []):
            claimed.receipt_id = kept.id
            self.keys_of[kept.id].append(claimed)
            self.writes.moved_keys.append(claimed)

    def enqueue(
        self, kind: str, lane: str, subject_id: str | None, run_at: datetime | None = None, **payload: Any
    ) -> None:
        self.writes.jobs.append(
            NewJob(
                tenant_id=self.tenant_id,
                kind=kind,
                lane=lane,
                subject_id=subject_id,
                payload=payload,
                run_at=run_at or self.now,
                created_at=self.now,
            )
        )

    # Reviews

    def open_review(
        self,
        kind: ReviewKind,
        subject: str,
        summary: str,
        amount: Money | None,
        *,
        once: bool = False,
        **links: Any,
    ) -> Review:
        """Opens a review, unless it is open. With `once`, a question that was answered is not put again."""
        for review in self.filed(Review, subject):
            if review.kind == kind and (review.status == "open" or (once and review.summary == summary)):
                return review
        review = self.add(
            Review,
            "rev",
            kind=kind,
            subject=subject,
            summary=summary,
            amount_minor=amount and amount.minor,
            currency=amount and amount.currency,
            notice_id=self.actor.notice_id,
            **links,
        )
        self.emit("review.opened", review)
        return review

    def review_receipt(self, receipt: Receipt, kind: ReviewKind, summary: str, *, once: bool = False) -> None:
        links = {
            "receipt_id": receipt.id,
            "payment_id": receipt.payment_id,
            "customer_id": receipt.customer_id,
        }
        self.open_review(kind, receipt.id, summary, receipt.amount, once=once, **links)

    def resolve(self, review: Review, resolution: str, note: str | None = None) -> None:
        self.set_status(
            review,
            "resolved",
            note or resolution,
            resolution=resolution,
            resolved_by=self.actor.name,
            resolved_at=self.now,
        )

    def close_reviews(self, subject: str, resolution: str, *kinds: ReviewKind) -> None:
        """Closes the subject's open reviews, of these kinds if any are given."""
        for review in self.filed(Review, subject):
            if review.status == "open" and (not kinds or review.kind in kinds):
                self.resolve(review, resolution)


def _labels(row: Versioned) -> tuple[object, ...]:
    match row:
        case Customer():
            return (row.account_key,)
        case Order():
            return (row.reference_key,)
        case Payment():
            prompted = ("payer", payers.key_of(row.phone)) if row.code else None
            return row.code, ("order", row.order_id), (row.connection_id, row.provider_reference), prompted
        case Receipt():
            undoes = [("reverses", each) for each in (row.reverses_id, row.reverses_key) if each]
            likeness = (row.amount, row.lacks_code) if row.network else ("number", row.number)
            return row.payment_id, likeness, *undoes
        case Payout():
            ours, theirs = (row.connection_id, row.provider_reference), (row.connection_id, row.provider_id)
            return ours, theirs, row.refund_of or row.amount
        case Review():
            is_about_twins = row.kind == "lookalike" or row.lookalike_id
            twins = (row.receipt_id, row.payout_id, row.lookalike_id) if is_about_twins else ()
            return row.subject, *(("like", id) for id in twins if id)
    return ()
