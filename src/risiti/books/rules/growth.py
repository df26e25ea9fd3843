"""A payment that grows: the payer sent more under the same id, and the provider reports only the total."""

from dataclasses import replace

from risiti.books.model import Order, Payment, Receipt
from risiti.books.rules import accounts, allocation
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.rails.notice import Movement


def is_growth(receipt: Receipt, money: Movement) -> bool:
    return _is_total_of(receipt, money) and money.amount.minor > receipt.amount_minor


def as_of_now(receipt: Receipt, money: Movement) -> Movement:
    """For a webhook, which may be a late copy from before it grew: then its sums are no news, and no disagreement."""
    if _is_total_of(receipt, money) and money.amount.minor < receipt.amount_minor:
        return replace(money, amount=receipt.amount, fee_minor=receipt.fee_minor)
    return money


def _is_total_of(receipt: Receipt, money: Movement) -> bool:
    return money.is_running_total and money.amount.currency == receipt.currency


def book(unit: UnitOfWork, receipt: Receipt, total: Movement) -> None:
    """The receipt grows, so that refunds and statements, which know only the total, still fit it."""
    source, currency = accounts.provider(receipt.connection_id), receipt.currency
    more = total.amount.minor - receipt.amount_minor
    more_fee = max(total.fee_minor - receipt.fee_minor, 0)
    more_surcharge = min(max(total.surcharge_minor - receipt.surcharge_minor, 0), more)
    unit.audit(receipt, None, "topped up", f"from {receipt.amount} to {total.amount}")
    unit.change(
        receipt,
        amount_minor=total.amount.minor,
        fee_minor=receipt.fee_minor + more_fee,
        surcharge_minor=receipt.surcharge_minor + more_surcharge,
    )
    unit.post(accounts.FEES, source, Money(more_fee, currency), "fee", receipt)
    unit.post(source, accounts.FEES, Money(more_surcharge, currency), "fee paid by payer", receipt)
    for review in unit.reviews_about(receipt.id):
        if review.status == "open" and review.kind == "amount_differs" and review.key == f"amount {total.amount.minor}":
            unit.resolve(review, "topped up")  # A statement had given this total already.
    owner = Owner(receipt.customer_id, unit.find(Order, receipt.order_id), unit.find(Payment, receipt.payment_id))
    allocation.add_to(unit, receipt, owner, source, more - more_surcharge)
