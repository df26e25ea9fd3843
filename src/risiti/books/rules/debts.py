"""Money that is taken back goes even if its owner has spent it. Then they owe it, and a person must know."""

from collections.abc import Mapping
from typing import NamedTuple

from risiti.books.model import Customer
from risiti.books.rules import accounts
from risiti.books.rules.accounts import Account, Kind
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money


class Debit(NamedTuple):
    customer_id: str
    currency: str
    receipt_id: str


def taken_back(unit: UnitOfWork) -> list[Debit]:
    """The last receipt that took from each customer's credit, in the order in which customers are locked."""
    debits = {}
    for entry in unit.writes.entries:
        # A refund that is only reserved may yet fail.
        if entry.receipt_id and entry.debit.startswith(Kind.CUSTOMER) and entry.credit != str(accounts.RESERVED):
            debits[Account.parse(entry.debit).owner_id, entry.currency] = entry.receipt_id
    return sorted(Debit(*whose, receipt_id) for whose, receipt_id in debits.items())


def review_if_owing(unit: UnitOfWork, debit: Debit, customer: Customer, credit: Mapping[str, int]) -> None:
    if (balance_minor := credit.get(debit.currency, 0)) < 0:
        owed = Money(-balance_minor, debit.currency)
        summary = f"{customer.name} had spent money that was then taken back, and now owes {owed}."
        links = {"customer_id": customer.id, "receipt_id": debit.receipt_id}
        unit.open_review("negative_balance", debit.receipt_id, summary, owed, **links)
