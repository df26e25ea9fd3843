"""Resources as the API shows them, which is also how events carry them."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from risiti.books.model import (
    HeldBecause,
    OrderStatus,
    PaymentStatus,
    PayoutStatus,
    ReviewKind,
    SettlementKind,
    Standing,
)
from risiti.books.received import NoticeRoute, Outcome
from risiti.common.fields import View
from risiti.rails.collecting import PayChannel
from risiti.rails.notice import FailureClass, Leg


class CustomerView(View):
    id: str
    account_number: str
    name: str
    phone: str | None
    email: str | None
    enabled: bool
    balances: dict[str, int] = Field(description="Credit in minor units, by currency.")
    metadata: dict[str, Any]
    version: int
    created_at: datetime


class OrderView(View):
    id: str
    reference: str
    status: OrderStatus
    amount_minor: int
    paid_minor: int
    from_credit_minor: int = Field(description="The part of `paid_minor` that came from its customer's credit.")
    receipts: list[str] = Field(description="Those that paid the rest, oldest first. `POST /v1/refunds` takes each.")
    currency: str
    customer: str | None = Field(validation_alias="customer_id")
    subscription: str | None = Field(validation_alias="subscription_id")
    metadata: dict[str, Any]
    version: int
    created_at: datetime
    paid_at: datetime | None

    @field_validator("receipts", mode="before")
    @classmethod
    def _only_ids(cls, receipts: Any) -> list[str]:
        return sorted(receipts)


class FailureView(View):
    kind: FailureClass = Field(alias="class")
    code: str | None = Field(description="The provider's own.")
    message: str = Field(description="Fit to show the payer.")
    detail: str | None


class ObstacleView(View):
    code: str = Field(description="Such as `breaker-open`, `invalid-request`, `not_sent` or the provider's own.")
    summary: str = Field(description="Fit to show the business's staff.")
    detail: str


class TryView(View):
    connection: str
    obstacle: ObstacleView | None = Field(description="Why it did not or could not take the payment.")


class PaymentView(View):
    id: str
    status: PaymentStatus
    connection: str = Field(validation_alias="connection_id")
    amount_minor: int
    currency: str
    reference: str | None
    provider_reference: str | None
    code: str | None
    checkout_url: str | None
    customer: str | None = Field(validation_alias="customer_id")
    order: str | None = Field(validation_alias="order_reference", description="The order's reference.")
    order_id: str | None
    subscription: str | None = Field(validation_alias="subscription_id")
    phone: str | None
    network: str | None = Field(None, description="The wallet's, if the request named it.")
    email: str | None
    return_url: str | None
    description: str | None
    payer_name: str | None
    channels: list[PayChannel]
    tries: list[TryView] = Field(description="One for each of several `connections`, in their order.")
    outcome_unknown: bool
    late: bool
    failure: FailureView | None
    held_because: HeldBecause | None
    metadata: dict[str, Any]
    version: int
    created_at: datetime
    completed_at: datetime | None


class ReceiptView(View):
    id: str
    number: str | None
    direction: Literal["in", "out"]
    leg: Leg
    amount_minor: int
    fee_minor: int
    surcharge_minor: int = Field(description="The part of the amount that the payer added to cover the fee.")
    currency: str
    account_reference: str | None
    narration: str | None = Field(None, description="What the bank wrote about it.")
    payer_name: str | None
    payer_phone: str | None
    occurred_at: datetime
    route: NoticeRoute
    connection: str | None = Field(validation_alias="connection_id")
    customer: str | None = Field(validation_alias="customer_id")
    order: str | None = Field(validation_alias="order_reference", description="The order's reference.")
    order_id: str | None
    payment: str | None = Field(validation_alias="payment_id")
    payout: str | None = Field(validation_alias="payout_id")
    reversed_minor: int = Field(description="How much of it has gone back.")
    others_minor: int = Field(0, description="How much of it is filed as another system's money.")
    reverses: str | None = Field(validation_alias="reverses_id", description="The receipt that this one undoes.")
    settlement: str | None = Field(
        None, validation_alias="settlement_id", description="Set if it proved to be a settlement's credit at the bank."
    )
    merged_into: str | None = Field(description="Void: the receipt that holds its money, or itself if none moved.")
    version: int
    created_at: datetime


class PayoutView(View):
    id: str
    kind: Literal["payout", "refund"]
    status: PayoutStatus
    connection: str = Field(validation_alias="connection_id")
    amount_minor: int
    currency: str
    destination: dict[str, str] | None
    refund_of: str | None = Field(description="The receipt that a refund returns.")
    customer: str | None = Field(validation_alias="customer_id", description="Whose credit it draws on.")
    receipt: str | None = Field(validation_alias="receipt_id", description="Of the money that left.")
    reference: str | None
    reason: str | None
    provider_reference: str
    provider_id: str | None
    outcome_unknown: bool
    needs_otp: bool
    late: bool
    failure: FailureView | None
    metadata: dict[str, Any]
    version: int
    created_at: datetime
    completed_at: datetime | None


class MissingPayment(View):
    receipt: str
    number: str | None
    amount_minor: int


class Coverage(View):
    """How a settlement compares with the books. The sums are nought until it has been compared."""

    payments: int = Field(0, description="How many it covered.")
    payments_minor: int = 0
    fees_minor: int = Field(0, description="The fees that were booked on those payments.")
    netted_minor: int = Field(0, description="Booked refunds and chargebacks that it took from them.")
    left_out: int = Field(0, description="How many payments it should have paid for, and did not.")
    missing: list[MissingPayment] = Field([], description="Up to 20 of those.")
    is_one_of: bool = Field(False, description="It is short by one of `missing`, which have the same amount.")
    unknown: list[str] = Field([], description="The numbers of up to 20 payments that it lists and the books lack.")


class SettlementView(View):
    id: str
    kind: SettlementKind
    status: Standing = Field(validation_alias="standing")
    connection: str = Field(validation_alias="connection_id")
    number: str | None
    amount_minor: int = Field(description="What was sent, after deductions.")
    currency: str
    destination: Literal["bank", "wallet"]
    bank_account: str | None
    fee_minor: int = Field(description="For the transfer itself, on top of its amount.")
    gross_minor: int | None
    deductions: dict[str, int] = Field(description="As the provider states them, by kind.")
    charged_minor: int = Field(description="The part of the deductions that no receipt had booked.")
    coverage: Coverage = Field(validation_alias="findings")
    short_minor: int = Field(description="At the provider and at the bank together.")
    short_at_bank_minor: int
    unexplained_minor: int = Field(description="Negative if it paid more than the books can account for.")
    written_off_minor: int = Field(description="What the provider kept, and a person accepted as a fee.")
    lost_minor: int = Field(description="What never reached the bank, and a person accepted as a fee.")
    in_transit_minor: int
    confirmed_minor: int = Field(description="What arrived on a person's word.")
    postings: list[str] = Field(description="The receipts of the bank's credits or debits that it is matched with.")
    is_in_question: bool = Field(description="It does not add up, and nobody has accepted that.")
    is_accepted: bool
    is_on_persons_word: bool = Field(description="It was entered by hand, and no provider has reported it.")
    route: NoticeRoute
    occurred_at: datetime
    version: int
    created_at: datetime

    @field_validator("postings", mode="before")
    @classmethod
    def _only_ids(cls, postings: Any) -> list[str]:
        return list(postings)


class ReviewView(View):
    id: str
    kind: ReviewKind
    status: Literal["open", "resolved"]
    summary: str
    amount_minor: int | None
    other_amount_minor: int | None = Field(None, description="The amount that `use_other_amount` would book.")
    currency: str | None
    receipt: str | None = Field(validation_alias="receipt_id")
    lookalike: str | None = Field(
        validation_alias="lookalike_id", description="Another receipt, which may be the same money as `receipt`."
    )
    payment: str | None = Field(validation_alias="payment_id")
    payout: str | None = Field(validation_alias="payout_id")
    customer: str | None = Field(validation_alias="customer_id")
    notice: str | None = Field(validation_alias="notice_id")
    resolution: str | None
    resolved_by: str | None
    version: int
    created_at: datetime
    resolved_at: datetime | None

    @model_validator(mode="after")
    def _name_the_lookalike(self) -> Self:
        if self.lookalike and self.kind in ("unmatched", "payment_held"):
            self.summary += f" It may be the same money as receipt {self.lookalike}."
        return self


class EntryView(View):
    id: str
    debit: str
    credit: str
    amount_minor: int
    currency: str
    memo: str
    receipt: str | None = Field(validation_alias="receipt_id")
    cause: str | None = Field(validation_alias="cause_id")
    created_at: datetime


class NoticeView(View):
    id: str
    kind: str
    route: NoticeRoute
    outcome: Outcome
    connection: str | None = Field(validation_alias="connection_id")
    receipt: str | None = Field(validation_alias="receipt_id")
    subject: str | None = Field(validation_alias="subject_id")
    address: str | None
    body: str
    created_at: datetime


class ChangeView(View):
    id: str
    subject: str = Field(validation_alias="subject_id")
    before: str | None
    after: str
    note: str | None
    actor: str
    address: str | None
    notice: str | None = Field(validation_alias="notice_id")
    created_at: datetime
