"""A payout from a customer's credit. Once it is paid, the credit is short by as much as has not come back."""

from risiti.books.model import Payout, Receipt
from risiti.books.rules import accounts
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money


def follow(unit: UnitOfWork, receipt: Receipt) -> None:
    """Call it when money out becomes a payout's, and whenever its `reversed_minor` changes. Safe to repeat."""
    payout = unit.find(Payout, receipt.payout_id)
    if payout is None or payout.customer_id is None:
        return
    theirs, gone_minor = accounts.customer(payout.customer_id), max(receipt.amount_minor - receipt.reversed_minor, 0)
    due_minor = gone_minor - unit.balances(payout)[accounts.PAYOUTS]
    # The entries name no receipt, since a credit is the sum of many receipts and of none in particular.
    if due_minor > 0:
        unit.post(theirs, accounts.PAYOUTS, Money(due_minor, payout.currency), "credit paid out", None, payout.id)
    else:
        unit.post(accounts.PAYOUTS, theirs, Money(-due_minor, payout.currency), "credit came back", None, payout.id)
