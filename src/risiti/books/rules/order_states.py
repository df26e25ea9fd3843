"""An order's states: pending ⇄ processing → cancelled | paid → reversed. Only a correction goes back a step."""

from typing import Any

from risiti.books.model import Order, Payment, reference_key
from risiti.books.rules import accounts
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money


def plan_for(reference: str) -> LoadPlan:
    return LoadPlan(locks={f"order {reference}"}, references={reference_key(reference)})


def by_reference(unit: UnitOfWork, reference: str) -> Order | None:
    return next(
        (order for order in unit.orders_with_reference(reference_key(reference)) if order.reference == reference),
        None,
    )


def add(
    unit: UnitOfWork,
    reference: str,
    amount: Money,
    customer_id: str | None,
    subscription_id: str | None,
    metadata: dict[str, Any],
) -> Order:
    order = unit.add(
        Order,
        "ord",
        reference=reference,
        reference_key=reference_key(reference),
        customer_id=customer_id,
        subscription_id=subscription_id,
        amount_minor=amount.minor,
        currency=amount.currency,
        metadata=metadata,
    )
    unit.audit(order, None, order.status)
    return order


def open_payment(unit: UnitOfWork, order: Order) -> Payment | None:
    return next((payment for payment in unit.payments_on(order) if payment.is_open), None)


def pay_order(unit: UnitOfWork, order: Order, minor: int) -> None:
    unit.change(order, paid_minor=order.paid_minor + minor)
    if order.owed.minor == 0:
        mark_paid(unit, order)


def mark_paid(unit: UnitOfWork, order: Order) -> None:
    """Merchants fulfil on `order.paid`, so it is never sent twice."""
    unit.set_status(order, "paid", paid_at=unit.now)
    unit.emit("order.paid_again" if order.times_reopened else "order.paid", order)


def reopen(unit: UnitOfWork, order: Order) -> None:
    """It was paid, or reversed, only by a mistake that is being corrected."""
    status = "processing" if open_payment(unit, order) else "pending"
    unit.set_status(order, status, "reopened", times_reopened=order.times_reopened + 1, paid_at=None)
    unit.emit("order.reopened", order)


def reopen_after_void(unit: UnitOfWork, order: Order) -> None:
    """Money has come for it. If only a void receipt had ever paid it, it was owed this money all along."""
    if order.reversed_by_void:
        unit.change(order, reversed_by_void=False)
        reopen(unit, order)


def unpay_order(unit: UnitOfWork, order: Order, minor: int, *, partly: bool = False) -> None:
    """A partial refund leaves the order paid. The loss of a whole receipt does not."""
    unit.change(order, paid_minor=order.paid_minor - minor)
    if order.status == "paid" and (not partly or order.paid_minor == 0):
        unit.set_status(order, "reversed")
        unit.emit("order.reversed", order)
        return_credit(unit, order)


def return_credit(unit: UnitOfWork, order: Order) -> None:
    """The order has ended unpaid, so what it took from its customer's credit goes back there."""
    if order.customer_id:
        taken = Money(order.from_credit_minor, order.currency)
        unit.post(accounts.order(order.id), accounts.customer(order.customer_id), taken, "credit returned", None)
        unit.change(order, paid_minor=order.paid_minor - taken.minor, from_credit_minor=0)
