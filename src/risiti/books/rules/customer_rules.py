"""Adding and changing customers, for the API and for imports alike."""

from collections.abc import Iterable
from typing import Any

from risiti.books.model import Customer, reference_key
from risiti.books.rules import accounts
from risiti.books.rules.accounts import Account
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict, Invalid


def plan_for(account_numbers: Iterable[str], ids: Iterable[str] = ()) -> LoadPlan:
    return LoadPlan(account_keys=set(map(reference_key, account_numbers)), locked_customers=set(ids), ids=set(ids))


def add_customer(unit: UnitOfWork, account_number: str, note: str | None = None, **details: Any) -> Customer:
    key = _free_key(unit, account_number, None)
    customer = unit.add(Customer, "cus", account_number=account_number, account_key=key, **details)
    unit.audit(customer, None, "created", note)
    return customer


def change_customer(unit: UnitOfWork, customer: Customer, note: str, **details: Any) -> None:
    if "account_number" in details:
        details["account_key"] = _free_key(unit, details["account_number"], customer)
    unit.change(customer, **details)
    unit.audit(customer, None, "changed", note)


def post_opening_balance(unit: UnitOfWork, customer: Customer, balance: Money) -> None:
    """A negative balance is a debt. The schema allows each customer one."""
    add_credit(unit, customer.id, accounts.OPENING, balance, "opening balance", customer.id)
    unit.audit(customer, None, "opened", str(balance))


def add_credit(unit: UnitOfWork, customer_id: str, source: Account, amount: Money, memo: str, cause_id: str) -> None:
    """For credit that is no receipt's money. A negative amount goes from the credit to `source`."""
    theirs = accounts.customer(customer_id)
    debit, credit = (source, theirs) if amount.minor > 0 else (theirs, source)
    unit.post(debit, credit, Money(abs(amount.minor), amount.currency), memo, None, cause_id)


def _free_key(unit: UnitOfWork, account_number: str, customer: Customer | None) -> str:
    if not (key := reference_key(account_number)):
        raise Invalid("account_number", "needs a letter or a digit.")
    if (holder := unit.customer_with_account(key)) and holder is not customer:
        raise Conflict(
            f"{holder.name} ({holder.id}) has the account number {holder.account_number}. "
            "Case, spaces and dashes do not tell accounts apart.",
            code="account-number-taken",
            customer=holder.id,
        )
    return key
