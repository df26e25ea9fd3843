"""Whose virtual account did a deposit come into?"""

from risiti.books.model import VirtualAccount
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.rails.notice import Movement


def accounts_named(unit: UnitOfWork, connection_id: str | None, money: Movement) -> list[VirtualAccount]:
    """All that ever had this reference at the reporting provider, which may have been connected again since."""
    if not (connection_id and money.account_reference):
        return []
    return [
        account
        for account in unit.virtual_accounts_under(money.account_reference)
        if unit.terms_of(account.connection_id).provider == unit.terms_of(connection_id).provider
    ]


def depositor(named: list[VirtualAccount], money: Movement) -> str | None:
    """The customer's id. A number can pass to someone else, so the provider's word on its holder decides."""
    theirs = [account for account in named if account.account_holder == money.account_holder]
    if money.account_holder is None and all(account.is_active for account in named):
        theirs = named  # A statement's row names no holder.
    customer_ids = {account.customer_id for account in theirs}
    return customer_ids.pop() if len(customer_ids) == 1 else None
