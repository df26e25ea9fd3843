"""One tenant's part of a transaction: the rows that it has loaded, and all that it will write. It does no I/O."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import datetime
from operator import attrgetter
from typing import Any, TypeVar

from risiti.books.model import (
    Customer,
    Entry,
    ListedPayment,
    Order,
    Payment,
    Payout,
    Receipt,
    ReceiptKey,
    Review,
    ReviewKind,
    Settlement,
    StoredNotice,
    Versioned,
)
from risiti.books.rules.accounts import OTHERS, RESERVED, RETURNS, Account
from risiti.books.rules.changes import Changes
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.loaded_rows import LoadedRows, labels_of
from risiti.books.views import OrderView, PaymentView, PayoutView, ReceiptView, ReviewView, SettlementView
from risiti.common.fields import View
from risiti.common.money import Money
from risiti.infra.audit import Actor, Change
from risiti.outbox import Event, NewJob
from risiti.rails.networks import Network

R = TypeVar("R", bound=Versioned)

RERUN_JOB = "notice.rerun"

ROW_KINDS = (Customer, Order, Payment, Receipt, Payout, Settlement, Review)
_VIEWS: dict[type, type[View]] = {
    Order: OrderView,
    Payment: PaymentView,
    Payout: PayoutView,
    Receipt: ReceiptView,
    Review: ReviewView,
    Settlement: SettlementView,
}


@dataclass(slots=True)
class Writes:
    rows: Changes = field(default_factory=lambda: Changes(*ROW_KINDS))
    new_keys: list[ReceiptKey] = field(default_factory=list)
    released_keys: list[ReceiptKey] = field(default_factory=list)
    moved_keys: list[ReceiptKey] = field(default_factory=list)
    remembered_payers: dict[str, str] = field(default_factory=dict)
    listed: list[ListedPayment] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    notices: list[StoredNotice] = field(default_factory=list)
    audit: list[Change] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    jobs: list[NewJob] = field(default_factory=list)


_ALL_BUT_ROWS = attrgetter(*(each.name for each in fields(Writes) if each.name != "rows"))


class UnitOfWork(LoadedRows):
    def __init__(
        self, actor: Actor, plan: LoadPlan, now: datetime, new_id: Callable[[str], str], networks: Mapping[str, Network]
    ) -> None:
        """The time, the ids and the networks come from outside, so the same input always gives the same writes."""
        super().__init__(plan)
        self.actor = actor
        self.tenant_id = actor.tenant_id
        self.now = now
        self.new_id = new_id
        self.networks = networks
        self.writes = Writes()
        self.revision = 0
        """Rises whenever a row or a key is added or changed."""
        self._emitted: list[tuple[str, Versioned]] = []

    def extent(self) -> tuple[int, ...]:
        """How much has been done so far. If a step leaves it the same, that step did nothing."""
        return self.revision, len(self._emitted), *map(len, _ALL_BUT_ROWS(self.writes))

    # Rows

    def add(self, kind: type[R], prefix: str, /, **fields: Any) -> R:
        row = kind(tenant_id=self.tenant_id, id=self.new_id(prefix), created_at=self.now, **fields)
        self.writes.rows.add(row)
        self.track(row)
        self.note_asked_for([row.id])
        self.revision += 1
        return row

    def change(self, row: Versioned, **fields: Any) -> None:
        labels = labels_of(row)
        if self.writes.rows.change(row, **fields):
            self._reindex(row, labels)
            self.revision += 1

    def set_status(
        self, row: Order | Payment | Payout | Settlement | Review, status: str, note: str | None = None, **fields: Any
    ) -> None:
        self.audit(row, row.status, status, note)
        self.change(row, status=status, **fields)

    def audit(self, row: Versioned, before: str | None, after: str, note: str | None = None) -> None:
        actor = self.actor
        by = actor.name, actor.address, actor.notice_id
        self.writes.audit.append(Change(self.tenant_id, self.new_id("aud"), row.id, before, after, note, *by, self.now))

    # The ledger

    def post(
        self,
        debit: Account,
        credit: Account,
        amount: Money,
        memo: str,
        receipt: Receipt | None,
        cause_id: str | None = None,
        *,
        moved_at: datetime | None = None,
    ) -> None:
        """`receipt` is whose money moves, and `cause_id` the payout, subscription or customer that moves it.

        Reports count the entry on the day of `moved_at`. Give it for money that moved earlier and has no receipt.
        """
        if not (isinstance(debit, Account) and isinstance(credit, Account)):
            raise TypeError("an entry moves money between two of the accounts in `accounts.py`")
        if amount.minor == 0 or debit == credit:
            return
        receipt_id, line = receipt.id if receipt else None, (str(debit), str(credit), amount.minor, amount.currency)
        self.writes.entries.append(
            Entry(self.tenant_id, self.new_id("ent"), *line, memo, receipt_id, cause_id, self.now, moved_at)
        )
        for row_id in filter(None, (receipt_id, cause_id)):
            self.track_entry(row_id, debit, credit, amount.minor)
        if receipt and (receipt.others_minor or credit == OTHERS):
            self._count_others(receipt, debit, credit, amount.minor)
        if receipt and not cause_id:  # Money that is only reserved for a refund has still paid its order.
            for account, minor in ((debit, -amount.minor), (credit, amount.minor)):
                if order := self.find(Order, account.order_id):
                    self._count_toward(order, receipt, minor)

    def _count_toward(self, order: Order, receipt: Receipt, minor: int) -> None:
        parts = order.receipts | {receipt.id: order.receipts.get(receipt.id, 0) + minor}
        self.change(order, receipts={id: part for id, part in parts.items() if part})

    def _count_others(self, receipt: Receipt, debit: Account, credit: Account, minor: int) -> None:
        """Another system's money does not become ours by going back to its payer."""
        theirs, others_minor = (OTHERS, RESERVED, RETURNS), receipt.others_minor
        if credit == OTHERS and debit not in theirs:
            others_minor += minor
        elif debit == OTHERS and credit not in theirs:
            others_minor -= minor
        most_minor = sum(self.balances(receipt).get(each, 0) for each in theirs)
        self.change(receipt, others_minor=max(min(others_minor, most_minor), 0))

    # Keys

    def claim_key(self, receipt: Receipt, leg: str, key: str) -> None:
        is_code = key.partition(":")[0] in self.networks
        self.track_key(claimed := ReceiptKey(self.tenant_id, leg, key, receipt.id, is_code))
        self.writes.new_keys.append(claimed)
        self.revision += 1

    def release_key(self, leg: str, key: str) -> None:
        claimed = self._keys.pop((leg, key))
        self._keys_of[claimed.receipt_id].remove(claimed)
        if claimed in self.writes.new_keys:
            self.writes.new_keys.remove(claimed)
        else:
            self.writes.released_keys.append(claimed)

    def move_keys(self, void: Receipt, kept: Receipt) -> None:
        for claimed in self._keys_of.pop(void.id, []):
            claimed.receipt_id = kept.id
            self._keys_of[kept.id].append(claimed)
            self.writes.moved_keys.append(claimed)

    # Events and jobs

    def emit(self, type_: str, row: Versioned) -> None:
        self._emitted.append((type_, row))

    def emit_data(self, type_: str, subject_id: str, data: dict[str, Any]) -> Event:
        self.writes.events.append(event := Event(self.tenant_id, type_, subject_id, data, self.now, self.new_id("evt")))
        return event

    @contextmanager
    def step_by(self, actor: Actor) -> Iterator[None]:
        """One step, such as one notice of a batch. Its events show each row as the whole step left it."""
        self.actor = actor
        yield
        for type_, row in self._emitted:
            event = self.emit_data(type_, row.id, _VIEWS[type(row)].model_validate(row).model_dump(by_alias=True))
            if fact := self._fact(type_, row):
                event.name_after(fact)
        self._emitted.clear()

    def _fact(self, type_: str, row: Versioned) -> tuple[str, ...]:
        """Names an event that happens once, by what the merchant or the provider would give again after a restore."""
        match row:
            case Order():
                return (row.reference, str(row.times_reopened)) if row.times_reopened else (row.reference,)
            case Payment():
                return (row.idempotency_key,)
            case Payout() if type_ != "payout.needs_otp":
                return row.kind, row.idempotency_key
            case Receipt() if type_ == "receipt.recorded" and (keys := self.keys_of(row)):
                return keys[0].leg, keys[0].key
            case Receipt() if type_ == "receipt.reversed":
                return str(row.connection_id), row.direction, row.label, str(row.reversed_minor)
            case Settlement() if type_ in ("settlement.sent", "settlement.failed"):
                return row.kind, row.key
        return ()

    def enqueue(
        self, kind: str, lane: str, subject_id: str | None, run_at: datetime | None = None, **payload: Any
    ) -> None:
        self.writes.jobs.append(
            NewJob(
                tenant_id=self.tenant_id,
                id=self.new_id("job"),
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
        key: str | None = None,
        /,
        **links: Any,
    ) -> Review:
        """Opens a review, unless one of this kind is open about the subject.

        `key` names the question, and a question that was answered is not put again. It holds the facts that would make
        it a new question, and no wording. Without a key, the question may come back.
        """
        for review in self.reviews_about(subject):
            if review.kind == kind and (review.status == "open" or (key is not None and review.key == key)):
                return review
        review = self.add(
            Review,
            "rev",
            kind=kind,
            subject=subject,
            key=key or "",
            summary=summary,
            amount_minor=amount and amount.minor,
            currency=amount and amount.currency,
            notice_id=self.actor.notice_id,
            **links,
        )
        self.emit("review.opened", review)
        return review

    def review_receipt(self, receipt: Receipt, kind: ReviewKind, summary: str, key: str | None = None) -> None:
        review = self.open_review(kind, receipt.id, summary, receipt.amount, key, **_links_of(receipt))
        # One concern is open at a time, and a second must not hide behind it.
        if kind == "concern" and review.status == "open" and review.key != key and summary not in review.summary:
            self.change(review, summary=f"{review.summary} {summary}")

    def review_unowned(self, receipt: Receipt, waiting: Money, because: str) -> None:
        summary = unowned_summary(receipt, waiting, because)
        self.open_review("unmatched", receipt.id, summary, receipt.amount, because=because, **_links_of(receipt))

    def record_answer(self, review: Review, resolution: str, note: str | None = None) -> None:
        """For a caller that has the receipt's lookalikes loaded, and compares them itself. Others call `resolve`."""
        answer = {"resolution": resolution, "resolved_by": self.actor.name, "resolved_at": self.now}
        self.set_status(review, "resolved", note or resolution, **answer)

    def resolve(self, review: Review, resolution: str, note: str | None = None) -> None:
        self.record_answer(review, resolution, note)
        if review.kind == "lookalike" or review.lookalike_id:
            self.enqueue(RERUN_JOB, "", review.id)  # A receipt is in one such question at a time, and another may wait.

    def close_reviews(self, subject: str, resolution: str, *kinds: ReviewKind) -> None:
        """Resolves the subject's open reviews, of these kinds if any are given."""
        for review in self.reviews_about(subject):
            if review.status == "open" and (not kinds or review.kind in kinds):
                self.resolve(review, resolution)


def _links_of(receipt: Receipt) -> dict[str, str | None]:
    return {"receipt_id": receipt.id, "payment_id": receipt.payment_id, "customer_id": receipt.customer_id}


def unowned_summary(receipt: Receipt, waiting: Money, because: str | None) -> str:
    reason = f", because {because}" if because else ""
    return f"{waiting} of receipt {receipt.label} was left with no owner{reason}."


ONCE = ""
"""The key of a question that is put only once for its kind and subject."""
