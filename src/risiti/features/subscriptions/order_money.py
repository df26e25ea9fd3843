"""Where orders and subscriptions meet: money that is meant for an open order, and orders that pay for time."""

from dataclasses import dataclass, replace

from risiti.books.model import Order, Receipt
from risiti.books.rules import accounts, allocation, order_credit
from risiti.books.rules.owners import Owner
from risiti.common.money import Money
from risiti.features.subscriptions.subscriber import Subscriber


@dataclass(frozen=True, slots=True)
class Handover:
    """What an order that names a subscription has still to pass on to the credit. Negative if it lost money since."""

    order_id: str
    subscription_id: str
    minor: int
    currency: str


def pay_open_order(subscriber: Subscriber, receipt_id: str, order_id: str) -> None:
    """Money for exactly what an open order is owed pays that order, before it buys time."""
    unit, order = subscriber.unit, subscriber.unit.get(Order, order_id)
    for index, receipt in enumerate(subscriber.untold):
        if (
            receipt.id != receipt_id
            or not order.is_open
            or order.owed != Money(receipt.credited_minor, receipt.currency)
        ):
            continue
        if receipt.order_id is None:
            allocation.reassign(unit, unit.get(Receipt, receipt_id), Owner(subscriber.customer_id, order))
        elif order.subscription_id or subscriber.credit[receipt.currency] < receipt.credited_minor:
            return
        else:  # It has paid one order, and what is over is for this one.
            order_credit.pay(unit, order, receipt.credited_minor, f"what was over of {receipt.number or receipt.id}")
        subscriber.credit[receipt.currency] -= receipt.credited_minor
        subscriber.untold[index] = replace(receipt, credited_minor=0, order_id=receipt.order_id or order.id)
        if order.subscription_id:
            hand_over(subscriber, Handover(order.id, order.subscription_id, order.paid_minor, order.currency))


def hand_over(subscriber: Subscriber, handover: Handover) -> None:
    amount = Money(handover.minor, handover.currency)
    subscriber.add_credit(accounts.order(handover.order_id), amount, "order for a subscription", handover.order_id)
    # It counts as the money of the receipt that completed the order, so the customer is told what it bought.
    for index, receipt in reversed(list(enumerate(subscriber.untold))):
        if receipt.order_id == handover.order_id and handover.minor > 0:
            credited_minor, subscription_id = receipt.credited_minor + handover.minor, handover.subscription_id
            subscriber.untold[index] = replace(receipt, credited_minor=credited_minor, subscription_id=subscription_id)
            return
