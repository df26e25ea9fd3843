"""Every change of a payment's or an order's state. They only move right, so a stale notice undoes nothing.

payment   pending → processing → failed | cancelled | abandoned → held → completed
order     pending ⇄ processing → cancelled | paid → reversed
"""

from typing import Literal

from risiti.books.model import HeldBecause, Order, Payment
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.rails.notice import Failure


def end_payment(
    unit: UnitOfWork,
    payment: Payment,
    status: Literal["failed", "cancelled", "abandoned"],
    failure: Failure | None = None,
) -> None:
    """Without money. Only the provider's "no" settles whether there may yet be some."""
    if not payment.is_open:
        return
    unit.set_status(
        payment,
        status,
        failure.code if failure else None,
        failure=failure.as_json() if failure else payment.failure,
        outcome_unknown=payment.outcome_unknown and status != "failed",
    )
    unit.emit(f"payment.{status}", payment)
    _free_order(unit, payment)


def hold_payment(unit: UnitOfWork, payment: Payment, because: HeldBecause) -> None:
    if payment.has_money:
        return
    was_open = payment.is_open
    unit.set_status(
        payment, "held", because, held_because=because, late=not was_open, outcome_unknown=False, failure=None
    )
    unit.emit("payment.held", payment)
    if was_open:
        _free_order(unit, payment)


def complete_payment(unit: UnitOfWork, payment: Payment) -> None:
    late = payment.late or not (payment.is_open or payment.has_money)
    cleared = {"outcome_unknown": False, "failure": None, "held_because": None}
    unit.set_status(payment, "completed", "late" if late else None, late=late, completed_at=unit.now, **cleared)
    unit.emit("payment.completed", payment)


def pay_order(unit: UnitOfWork, order: Order, minor: int) -> None:
    unit.change(order, paid_minor=order.paid_minor + minor)
    if order.owed.minor == 0:
        unit.set_status(order, "paid", paid_at=unit.now)
        unit.emit("order.paid", order)


def unpay_order(unit: UnitOfWork, order: Order, minor: int, *, partly: bool = False) -> None:
    """A partial refund leaves the order paid. The loss of a whole receipt does not."""
    unit.change(order, paid_minor=order.paid_minor - minor)
    if order.status == "paid" and (not partly or order.paid_minor == 0):
        unit.set_status(order, "reversed")
        unit.emit("order.reversed", order)


def _free_order(unit: UnitOfWork, payment: Payment) -> None:
    order = unit.find(Order, payment.order_id)
    if order and order.status == "processing":
        unit.set_status(order, "pending")
