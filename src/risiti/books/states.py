"""Every change of a payment's or an order's state. They only move right, so a stale notice undoes nothing.

payment   pending → processing → failed | cancelled | abandoned → held → completed
order     pending ⇄ processing → cancelled | paid → reversed
"""

from typing import Literal

from risiti.books.folio import Folio
from risiti.books.model import HeldBecause, Order, Payment
from risiti.rails.notice import Failure


def end_payment(
    folio: Folio,
    payment: Payment,
    status: Literal["failed", "cancelled", "abandoned"],
    failure: Failure | None = None,
) -> None:
    """Without money. Only the provider's "no" settles whether there may yet be some."""
    if not payment.is_open:
        return
    folio.move(
        payment,
        status,
        failure.code if failure else None,
        failure=failure.as_json() if failure else payment.failure,
        outcome_unknown=payment.outcome_unknown and status != "failed",
    )
    folio.announce(f"payment.{status}", payment)
    _free_order(folio, payment)


def hold_payment(folio: Folio, payment: Payment, because: HeldBecause) -> None:
    if payment.has_money:
        return
    was_open = payment.is_open
    folio.move(payment, "held", because, held_because=because, late=not was_open, outcome_unknown=False, failure=None)
    folio.announce("payment.held", payment)
    if was_open:
        _free_order(folio, payment)


def complete_payment(folio: Folio, payment: Payment) -> None:
    late = payment.late or not (payment.is_open or payment.has_money)
    cleared = {"outcome_unknown": False, "failure": None, "held_because": None}
    folio.move(payment, "completed", "late" if late else None, late=late, completed_at=folio.now, **cleared)
    folio.announce("payment.completed", payment)


def pay_order(folio: Folio, order: Order, minor: int) -> None:
    folio.change(order, paid_minor=order.paid_minor + minor)
    if order.owed.minor == 0:
        folio.move(order, "paid", paid_at=folio.now)
        folio.announce("order.paid", order)


def unpay_order(folio: Folio, order: Order, minor: int, *, partly: bool = False) -> None:
    """A partial refund leaves the order paid. The loss of a whole receipt does not."""
    folio.change(order, paid_minor=order.paid_minor - minor)
    if order.status == "paid" and (not partly or order.paid_minor == 0):
        folio.move(order, "reversed")
        folio.announce("order.reversed", order)


def _free_order(folio: Folio, payment: Payment) -> None:
    order = folio.find(Order, payment.order_id)
    if order and order.status == "processing":
        folio.move(order, "pending")
