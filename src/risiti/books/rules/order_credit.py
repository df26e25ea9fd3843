"""Paying an order from its customer's credit. The entry names no receipt, since a credit is the sum of many."""

from risiti.books.model import Order
from risiti.books.rules import accounts, order_states, part_payments, payment_states
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict


def pay(unit: UnitOfWork, order: Order, credit_minor: int, reason: str | None) -> None:
    """`credit_minor` must have been read under the customer's lock."""
    if order.status == "paid" and order.from_credit_minor:
        return
    if not order.is_open:
        raise Conflict(f"Order {order.reference} is {order.status}.", code="order-closed", order=order.id)
    if order.customer_id is None:
        raise Conflict(f"Order {order.reference} has no customer, so there is no credit to pay it from.")
    if order.subscription_id:
        raise Conflict(f"Order {order.reference} is for a subscription, which spends its customer's credit by itself.")
    owed = order.owed
    if credit_minor < owed.minor:
        raise Conflict(
            f"Order {order.reference} owes {owed}, and its customer's credit is {Money(credit_minor, owed.currency)}.",
            code="too-little-credit",
            credit_minor=credit_minor,
        )
    unit.post(accounts.customer(order.customer_id), accounts.order(order.id), owed, "paid from credit", None)
    unit.change(order, from_credit_minor=order.from_credit_minor + owed.minor)
    unit.audit(order, None, "paid from credit", f"{owed}: {reason}" if reason else str(owed))
    order_states.pay_order(unit, order, owed.minor)
    if payment := order_states.open_payment(unit, order):
        payment_states.end_payment(unit, payment, "cancelled")
    if owed.minor < order.amount_minor:
        unit.enqueue(part_payments.CLOSE_REVIEWS_JOB, "", order.id)
