"""Money that is taken back goes even if its owner has spent it. Then they owe it, and a person must know."""

from collections.abc import Mapping
from typing import NamedTuple

from risiti.books.model import Customer, Payout
from risiti.books.rules import accounts
from risiti.books.rules.accounts import Account, Kind
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money


class Debit(NamedTuple):
    customer_id: str
    currency: str
    receipt_id: str
    why: str = "had spent money that was then taken back"


def taken_back(unit: UnitOfWork) -> list[Debit]:
    """The last receipt, in or out, that took from each customer's credit, in the order in which they are locked."""
    debits = {}
    for entry in unit.writes.entries:
        # Money that is only reserved may yet return.
        if entry.debit.startswith(Kind.CUSTOMER) and entry.credit != str(accounts.RESERVED):
            whose = Account.parse(entry.debit).owner_id, entry.currency
            if entry.receipt_id:
                debits[whose] = Debit(*whose, entry.receipt_id)
            elif entry.credit == str(accounts.PAYOUTS):
                receipt_id = str(unit.get(Payout, str(entry.cause_id)).receipt_id)
                debits[whose] = Debit(*whose, receipt_id, "was paid out more than the credit that was left")
    return sorted(debits.values())


def review_if_owing(unit: UnitOfWork, debit: Debit, customer: Customer, credit: Mapping[str, int]) -> None:
    if (balance_minor := credit.get(debit.currency, 0)) < 0:
        owed = Money(-balance_minor, debit.currency)
        summary = f"{customer.name} {debit.why}, and now owes {owed}."
        links = {"customer_id": customer.id, "receipt_id": debit.receipt_id}
        unit.open_review("negative_balance", debit.receipt_id, summary, owed, **links)
