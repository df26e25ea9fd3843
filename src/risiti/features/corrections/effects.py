"""What a correction changes: each thing that it concerns, before and after."""

from datetime import datetime, timedelta
from typing import Literal, Self

from pydantic import Field

from risiti.books.model import Order, OrderStatus, Receipt
from risiti.common.fields import View
from risiti.features.subscriptions.model import Status, Subscription

# Time that starts at once ends later, the longer a person takes to confirm it. This much later is the same effect.
_TIME_TO_READ = timedelta(minutes=15)


class SubscriptionState(View):
    plan: str
    next_plan: str | None
    next_plan_at: datetime | None
    paid_until: datetime | None
    status: Status
    login: str | None
    login_works: bool = Field(description="It has a login, which is not suspended, cancelled or cut off.")

    @classmethod
    def of(cls, row: Subscription) -> Self:
        return cls(
            plan=row.plan_id,
            next_plan=row.next_plan_id,
            next_plan_at=row.next_plan_at,
            paid_until=row.paid_until,
            status=row.status,
            login=row.login,
            login_works=row.login is not None and row.may_log_in,
        )


class OrderState(View):
    status: OrderStatus
    paid_minor: int


class ReceiptState(View):
    amount_minor: int
    reversed_minor: int
    customer: str | None
    order: str | None = Field(description="The order's reference.")
    void: bool

    @classmethod
    def of(cls, row: Receipt) -> Self:
        return cls(
            amount_minor=row.amount_minor,
            reversed_minor=row.reversed_minor,
            customer=row.customer_id,
            order=row.order_reference,
            void=row.merged_into is not None,
        )


class CreditEffect(View):
    currency: str
    before_minor: int
    after_minor: int


class SubscriptionEffect(View):
    id: str
    before: SubscriptionState
    after: SubscriptionState


class CustomerEffect(View):
    id: str
    account_number: str
    name: str
    credit: list[CreditEffect]
    subscriptions: list[SubscriptionEffect] = Field(description="All of them, whether they change or not.")
    new_subscriptions: list[SubscriptionState] = Field([])


class OrderEffect(View):
    id: str
    reference: str
    currency: str
    before: OrderState
    after: OrderState

    @classmethod
    def of(cls, before: Order, after: Order) -> Self:
        return cls(
            id=after.id,
            reference=after.reference,
            currency=after.currency,
            before=OrderState.model_validate(before),
            after=OrderState.model_validate(after),
        )


class ReceiptEffect(View):
    id: str
    number: str | None
    currency: str
    before: ReceiptState
    after: ReceiptState

    @classmethod
    def of(cls, before: Receipt, after: Receipt) -> Self:
        return cls(
            id=after.id,
            number=after.number,
            currency=after.currency,
            before=ReceiptState.of(before),
            after=ReceiptState.of(after),
        )


Total = Literal["received", "unowned", "set_aside", "being_sent"]


class TotalEffect(View):
    total: Total = Field(description="Net money in, money with no owner, another system's, or payouts under way.")
    currency: str
    change_minor: int


class Effect(View):
    """What a correction would change."""

    customers: list[CustomerEffect]
    orders: list[OrderEffect]
    receipts: list[ReceiptEffect]
    totals: list[TotalEffect] = Field([], description="The business's own totals that change.")

    def is_as_shown(self, shown: "Effect") -> bool:
        mine = self.model_copy(deep=True)
        for new, old in zip(mine._outcomes(), shown._outcomes(), strict=False):
            end, shown_end = new.paid_until, old.paid_until
            if end and shown_end and abs(end - shown_end) <= _TIME_TO_READ:
                new.paid_until = shown_end
        return mine == shown

    def _outcomes(self) -> list[SubscriptionState]:
        changed = [each.after for customer in self.customers for each in customer.subscriptions]
        return changed + [each for customer in self.customers for each in customer.new_subscriptions]
