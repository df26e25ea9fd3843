"""Money that was too little by itself. Once the rest has come, it needs no review."""

from risiti.books.model import Order, Payment, Receipt
from risiti.books.rules import accounts
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money

CLOSE_REVIEWS_JOB = "order.close_reviews"
"""Receipts are locked before their order, so whatever pays the last part of an order cannot reach the earlier ones."""


def earlier_parts(unit: UnitOfWork, payment: Payment, latest: Receipt) -> dict[Receipt, int]:
    """The payment's other receipts and what each still holds, leaving out those that a clerk has moved."""
    if payment.held_because != "too_little" or not unit.has_receipts_of(payment):
        return {}
    return {
        part: sum(unit.holdings(part).values())
        for part in unit.receipts_of(payment)
        if part is not latest and part.currency == payment.currency and not part.assigned_by
    }


def accept(unit: UnitOfWork, parts: dict[Receipt, int]) -> None:
    """Their payment is complete. Those that had no order or customer to go to become sales."""
    for part, minor in parts.items():
        if minor and not (part.order_id or part.customer_id):
            unit.post(accounts.SUSPENSE, accounts.SALES, Money(minor, part.currency), "payment", part)
            unit.emit("receipt.assigned", part)
        _close_review(unit, part)


def close_reviews(unit: UnitOfWork, order: Order) -> None:
    """For an order that was paid in parts. Money that did not go toward it, such as a second payment, still waits."""
    if order.status == "paid":
        for part in unit.receipts_on(order):
            if accounts.order(order.id) in unit.holdings(part):
                _close_review(unit, part)


def _close_review(unit: UnitOfWork, part: Receipt) -> None:
    if accounts.SUSPENSE not in unit.holdings(part):
        unit.close_reviews(part.id, "more came", "payment_held")
