"""The chart of accounts. An entry moves money from the account that it debits to the one that it credits."""

from enum import StrEnum
from typing import NamedTuple, Self


class Kind(StrEnum):
    PROVIDER = "provider"  # What one connection's provider holds for the tenant.
    TRANSIT = "transit"  # The tenant's own money, on its way between that provider and a bank.
    BANK = "bank"  # The other end of such money, when no connection reports that bank account.
    CASH = "cash"
    CUSTOMER = "customer"  # One customer's credit.
    ORDER = "order"  # What has been paid toward one order.
    SALES = "sales"  # Money for a payment that names no order and no customer.
    SERVICE = "service"  # What subscribers have spent on time.
    SUSPENSE = "suspense"  # Money whose owner we do not know.
    OTHERS = "others"  # Money that belongs to another system on a shared connection.
    FEES = "fees"  # Debited with what providers charge, and credited with what payers added to cover it.
    OPENING = "opening"  # The other side of balances brought over from an earlier system.
    ADJUSTMENTS = "adjustments"  # The other side of what a person added to a credit or a balance, or took away.
    PAYOUTS = "payouts"  # What we have sent out.
    RESERVED = "reserved"  # Set aside for payouts and refunds that have not ended.
    RETURNS = "returns"  # Reversals pass through it. What stays here is gone, with no receipt to take it from.


class Account(NamedTuple):
    kind: Kind
    owner_id: str = ""

    @classmethod
    def parse(cls, stored: str) -> Self:
        kind, _, owner_id = stored.partition(":")
        return cls(Kind(kind), owner_id)

    def __str__(self) -> str:
        return f"{self.kind}:{self.owner_id}" if self.owner_id else self.kind.value

    @property
    def holds_money(self) -> bool:
        """Whether a receipt's money can rest here, as opposed to coming from it or leaving through it."""
        return self.kind in (Kind.CUSTOMER, Kind.ORDER, Kind.SALES, Kind.SUSPENSE, Kind.OTHERS)

    @property
    def order_id(self) -> str | None:
        return self.owner_id if self.kind is Kind.ORDER else None


BANK = Account(Kind.BANK)
SALES = Account(Kind.SALES)
SERVICE = Account(Kind.SERVICE)
SUSPENSE = Account(Kind.SUSPENSE)
OTHERS = Account(Kind.OTHERS)
FEES = Account(Kind.FEES)
OPENING = Account(Kind.OPENING)
ADJUSTMENTS = Account(Kind.ADJUSTMENTS)
PAYOUTS = Account(Kind.PAYOUTS)
RESERVED = Account(Kind.RESERVED)
RETURNS = Account(Kind.RETURNS)
UNOWNED = (SUSPENSE, OTHERS)


def provider(connection_id: str | None) -> Account:
    return Account(Kind.PROVIDER, connection_id) if connection_id else Account(Kind.CASH)


def transit(connection_id: str) -> Account:
    return Account(Kind.TRANSIT, connection_id)


def customer(id: str) -> Account:
    return Account(Kind.CUSTOMER, id)


def order(id: str) -> Account:
    return Account(Kind.ORDER, id)
