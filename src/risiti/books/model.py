"""The rows of the books. Each field is a column; the migrations say more about them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict

from risiti.books.received import NoticeRoute, Outcome
from risiti.common.money import Money
from risiti.rails.collecting import PayChannel
from risiti.rails.notice import Leg

PaymentStatus = Literal["pending", "processing", "failed", "cancelled", "abandoned", "held", "completed"]
OrderStatus = Literal["pending", "processing", "cancelled", "paid", "reversed"]
PayoutKind = Literal["payout", "refund"]
PayoutStatus = Literal["pending", "processing", "failed", "completed", "reversed"]
Found = Literal["new", "same_key", "same_reference"]
"""How a request to start a payment or a payout found its row."""
SettlementKind = Literal["settlement", "top_up"]
SettlementStatus = Literal["pending", "withheld", "sent", "failed", "void"]
"""What its provider says. It only moves to the right."""
Standing = Literal["pending", "withheld", "in_transit", "short", "arrived", "failed", "void"]
"""Where a settlement's money is. One that is sent moves among `in_transit`, `short` and `arrived`."""
HeldBecause = Literal["too_little", "wrong_currency", "order_closed", "reversed"]
ReviewKind = Literal[
    "unmatched",
    "payment_held",
    "lookalike",
    "booked_twice",
    "amount_differs",
    "owner_differs",
    "negative_balance",
    "unreadable",
    "unverified_sender",
    "foreign_account",
    "test_money",
    "contradiction",
    "maybe_earlier",
    "concern",
    "stray_reversal",
    "payout_unknown",
    "payout_repeat",
    "payout_unchecked",
    "missing_at_provider",
    "statement_differs",
    "reconciliation_gap",
]

PASSED_OVER = "passed over"
"""The step in a payment's audit trail at which it left a connection for the next."""

_IGNORED = re.compile(r"[\s\-\u00ad\u200b-\u2015\u2212\ufeff]+")


def reference_key(text: str) -> str:
    """People type ` ab-102 ` for AB102."""
    return _IGNORED.sub("", text).upper()


@dataclass(slots=True, kw_only=True, eq=False)
class Versioned:
    tenant_id: str
    id: str
    created_at: datetime
    version: int = 1


@dataclass(slots=True, kw_only=True, eq=False)
class Customer(Versioned):
    account_number: str
    account_key: str
    name: str
    phone: str | None
    email: str | None
    enabled: bool = True
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True, eq=False)
class Order(Versioned):
    reference: str
    reference_key: str
    customer_id: str | None
    subscription_id: str | None = None
    amount_minor: int
    paid_minor: int = 0
    from_credit_minor: int = 0
    receipts: dict[str, int] = field(default_factory=dict)
    """The rest of `paid_minor`, by the receipt that paid it. `UnitOfWork.post` keeps it."""
    times_reopened: int = 0
    reversed_by_void: bool = False
    """No money went back: the receipt that had paid it was a mistake."""
    currency: str
    status: OrderStatus = "pending"
    metadata: dict[str, Any] = field(default_factory=dict)
    paid_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "processing")

    @property
    def owed(self) -> Money:
        return Money(self.amount_minor - self.paid_minor, self.currency)


class Obstacle(TypedDict):
    """Why a connection did not take a payment."""

    code: str
    summary: str
    detail: str


class Try(TypedDict):
    """A payment as one of its connections would get it."""

    connection: str
    provider_reference: str | None
    prompts: bool
    phone: str | None
    email: str | None
    obstacle: Obstacle | None


@dataclass(slots=True, kw_only=True, eq=False)
class Payment(Versioned):
    connection_id: str
    idempotency_key: str
    request_hash: str
    reference: str | None
    provider_reference: str | None
    code: str | None
    customer_id: str | None
    subscription_id: str | None = None
    order_id: str | None
    order_reference: str | None
    amount_minor: int
    currency: str
    phone: str | None
    email: str | None
    return_url: str | None
    checkout_url: str | None = None
    status: PaymentStatus = "pending"
    outcome_unknown: bool = False
    late: bool = False
    failure: dict[str, Any] | None = None
    held_because: HeldBecause | None = None
    order_round: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)
    completed_at: datetime | None = None
    description: str | None = None
    payer_name: str | None = None
    network: str | None = None
    channels: tuple[PayChannel, ...] = ()
    tries: tuple[Try, ...] = ()
    """In order of preference. Empty if it names one connection. The fields above are those of the current try."""
    awaits_try: bool = False

    def __post_init__(self) -> None:
        self.channels, self.tries = tuple(self.channels), tuple(self.tries)  # The database gives lists.

    @property
    def amount(self) -> Money:
        return Money(self.amount_minor, self.currency)

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "processing")

    @property
    def is_unsent(self) -> bool:
        """Its current try has surely not left."""
        return self.status == "pending" or (self.status == "processing" and self.awaits_try)

    @property
    def later_tries(self) -> tuple[Try, ...]:
        places = [each["connection"] for each in self.tries]
        return self.tries[places.index(self.connection_id) + 1 :] if places else ()

    @property
    def own_reference(self) -> str | None:
        """A checkout is known by a reference that we made. A prompt is known by an id that its provider made."""
        return None if self.code and not self.checkout_url else self.provider_reference

    @property
    def has_money(self) -> bool:
        return self.status in ("held", "completed")


@dataclass(slots=True, kw_only=True, eq=False)
class Receipt(Versioned):
    connection_id: str | None
    leg: Leg
    direction: Literal["in", "out"]
    amount_minor: int
    currency: str
    occurred_at: datetime
    occurred_until: datetime
    route: NoticeRoute
    number: str | None = None
    network: str | None = None
    network_code: str | None = None
    shortcode: str | None = None
    channel: str | None = None
    at_bank: bool = False
    roughly_timed: bool = False
    on_clerks_word: bool = False
    code_is_typed: bool = False
    """Its network and code are a clerk's, and no provider has reported that code."""
    looked_up: bool = False
    """It was booked because someone asked the provider about its code."""
    narration: str | None = None
    fee_minor: int = 0
    surcharge_minor: int = 0
    account_reference: str | None = None
    payer_name: str | None = None
    payer_phone: str | None = None
    payer_key: str | None = None
    balance_after_minor: int | None = None
    customer_id: str | None = None
    order_id: str | None = None
    order_reference: str | None = None
    payment_id: str | None = None
    assigned_by: str | None = None
    merged_into: str | None = None
    payout_id: str | None = None
    others_minor: int = 0
    """How much of it is another system's, or was when it went back."""
    reversed_minor: int = 0
    reverses_key: str | None = None
    reverses_id: str | None = None
    settlement_id: str | None = None
    """It is the bank's side of this settlement or top-up, and so neither a payment nor a payout."""

    @property
    def amount(self) -> Money:
        return Money(self.amount_minor, self.currency)

    @property
    def lacks_code(self) -> bool:
        return self.network is not None and self.network_code is None

    @property
    def is_keyless_entry(self) -> bool:
        return self.roughly_timed and self.network is None

    @property
    def is_clerks_reversal(self) -> bool:
        return self.on_clerks_word and self.leg == "reversal"

    @property
    def label(self) -> str:
        return self.number or self.id

    @property
    def worth_minor(self) -> int:
        """What its owner gets: the amount, less any fee that the payer added on top."""
        return self.amount_minor - self.surcharge_minor


@dataclass(slots=True, kw_only=True, eq=False)
class Payout(Versioned):
    connection_id: str
    kind: PayoutKind
    idempotency_key: str
    request_hash: str
    reference: str | None
    provider_reference: str
    provider_id: str | None = None
    amount_minor: int
    currency: str
    destination: dict[str, Any] | None
    refund_of: str | None
    customer_id: str | None = None
    reason: str | None
    status: PayoutStatus = "pending"
    sends: int = 0
    first_sent_at: datetime | None = None
    last_sent_at: datetime | None = None
    outcome_unknown: bool = False
    needs_otp: bool = False
    otps_given: int = 0
    last_otp_at: datetime | None = None
    late: bool = False
    failure: dict[str, Any] | None = None
    receipt_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    completed_at: datetime | None = None

    @property
    def amount(self) -> Money:
        return Money(self.amount_minor, self.currency)

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "processing")

    @property
    def own_reference(self) -> str:
        """We made this one. `provider_id` is the provider's."""
        return self.provider_reference


@dataclass(slots=True, kw_only=True, eq=False)
class Settlement(Versioned):
    connection_id: str
    kind: SettlementKind
    key: str
    entry_id: str | None
    number: str | None
    route: NoticeRoute
    status: SettlementStatus = "pending"
    standing: Standing = "pending"
    destination: Literal["bank", "wallet"]
    bank_account: str | None = None
    amount_minor: int
    fee_minor: int = 0
    currency: str
    gross_minor: int | None = None
    deductions: dict[str, int] = field(default_factory=dict)
    parts: dict[str, list[int]] = field(default_factory=dict)
    listed: int | None = None
    occurred_at: datetime
    in_transit_minor: int = 0
    postings: dict[str, dict[str, Any]] = field(default_factory=dict)
    refused: dict[str, bool] = field(default_factory=dict)
    confirmed_minor: int = 0
    lost_minor: int = 0
    is_checked: bool = False
    charged_minor: int = 0
    unexplained_minor: int = 0
    left_out_minor: int = 0
    earlier_minor: int = 0
    lacking: int = 0
    findings: dict[str, Any] = field(default_factory=dict)
    is_accepted: bool = False
    written_off_minor: int = 0

    @property
    def amount(self) -> Money:
        return Money(self.amount_minor, self.currency)

    @property
    def label(self) -> str:
        return self.number or f"of {self.occurred_at:%-d %b %Y}"

    @property
    def title(self) -> str:
        return f"{'Top-up' if self.kind == 'top_up' else 'Settlement'} {self.label}"

    @property
    def is_on_persons_word(self) -> bool:
        return self.key.startswith("staff:")

    @property
    def awaited_minor(self) -> int:
        """What no posting at a bank is matched with, whatever a person has said of it."""
        return self.in_transit_minor + self.confirmed_minor + self.lost_minor

    @property
    def awaited_parts(self) -> list[int]:
        return list((Counter(self.parts.get("minor", ())) - Counter(self._matched_minor)).elements())

    @property
    def short_at_bank_minor(self) -> int:
        """What the bank's credits fall short by. Parts that the provider said would come are only in transit."""
        if not self.postings:
            return 0
        has_only_parts = Counter(self._matched_minor) <= Counter(self.parts.get("minor", ()))
        return 0 if has_only_parts else self.in_transit_minor

    @property
    def short_minor(self) -> int:
        at_provider_minor = 0 if self.is_accepted else max(self.unexplained_minor, 0) + self.left_out_minor
        return at_provider_minor + self.short_at_bank_minor

    @property
    def is_in_question(self) -> bool:
        return bool(self.short_minor or (not self.is_accepted and (self.lacking or self.unexplained_minor)))

    @property
    def _matched_minor(self) -> list[int]:
        return [match["minor"] for match in self.postings.values()]


@dataclass(slots=True)
class ListedPayment:
    tenant_id: str
    settlement_id: str
    key: str
    first_key: str
    number: str | None
    amount_minor: int | None
    net_minor: int | None
    occurred_at: datetime | None


@dataclass(slots=True)
class NewDue:
    tenant_id: str
    receipt_id: str
    connection_id: str
    occurred_at: datetime


@dataclass(slots=True, kw_only=True, eq=False)
class Review(Versioned):
    kind: ReviewKind
    subject: str
    key: str = ""
    summary: str
    because: str | None = None
    """Why its money has no owner."""
    status: Literal["open", "resolved"] = "open"
    receipt_id: str | None = None
    lookalike_id: str | None = None
    payment_id: str | None = None
    payout_id: str | None = None
    customer_id: str | None = None
    notice_id: str | None = None
    amount_minor: int | None = None
    other_amount_minor: int | None = None
    debit_key: str | None = None
    currency: str | None = None
    resolution: str | None = None
    resolved_by: str | None = None
    resolved_at: datetime | None = None


@dataclass(slots=True)
class ReceiptKey:
    tenant_id: str
    leg: str
    key: str
    receipt_id: str
    is_code: bool
    """Whether it is a network's code, of which a receipt has one at most."""


@dataclass(slots=True)
class Entry:
    tenant_id: str
    id: str
    debit: str
    credit: str
    amount_minor: int
    currency: str
    memo: str
    receipt_id: str | None
    cause_id: str | None
    created_at: datetime
    moved_at: datetime | None = None


@dataclass(slots=True, kw_only=True)
class StoredNotice:
    tenant_id: str
    id: str
    connection_id: str | None
    route: NoticeRoute
    kind: str
    topic: str | None
    attempt_id: str | None
    body: bytes
    reading: dict[str, Any] | None
    outcome: Outcome
    receipt_id: str | None
    subject_id: str | None
    digest: str | None
    news: bool
    actor: str
    address: str | None
    created_at: datetime


@dataclass(frozen=True, slots=True)
class VirtualAccount:
    """What the books need to know of a customer's own bank account."""

    connection_id: str
    customer_id: str
    deposit_reference: str
    account_holder: str | None
    is_active: bool


@dataclass(frozen=True, slots=True)
class ConnectionTerms:
    """What the books need to know of a connection."""

    id: str
    provider: str
    account: str
    passes_money_on: bool
    books_from: datetime | None
    shared: bool
    created_at: datetime
    settles_payments: bool = False
    is_bank: bool = False
