"""The reports that are read from accounts' balances: the trial balance, customers' balances and sales."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from risiti.features.reports.scope import Scope, all_movements, movements

# As an accountant lists them: what the business holds, what it owes, what it earned and spent.
_ORDER = ("provider", "transit", "bank", "cash", "customer", "reserved", "suspense", "others", "service", "order")


class AccountLine(NamedTuple):
    account: str
    name: str
    provider: str | None
    currency: str
    opening: Decimal
    debit: Decimal
    credit: Decimal
    closing: Decimal


class CustomerLine(NamedTuple):
    customer: str
    account_number: str | None
    name: str | None
    currency: str
    opening: Decimal
    added: Decimal
    taken: Decimal
    balance: Decimal


class SalesLine(NamedTuple):
    plan: str | None
    name: str
    currency: str
    in_advance_before: Decimal
    sold: Decimal
    earned: Decimal
    in_advance: Decimal


async def trial_balance(scope: Scope) -> AsyncIterator[list[AccountLine]]:
    def place(account: str) -> int:
        kind = account.partition(":")[0]
        return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)

    moves = sorted(await all_movements(scope, "general"), key=lambda each: (each.currency, place(each.account)))
    names = await scope.names(each.account for each in moves)
    yield [
        AccountLine(
            *(each.account, names.of(each.account), names.provider(each.account), each.currency),
            *each.major(each.opening_minor, each.debit_minor, each.credit_minor, each.closing_minor),
        )
        for each in moves
    ]


async def of_customers(scope: Scope) -> AsyncIterator[list[CustomerLine]]:
    """A positive balance is the customer's credit, and a negative one is their debt."""
    async for moves in movements(scope, "customers"):
        names = await scope.names(each.account for each in moves)
        yield [
            CustomerLine(
                each.account.removeprefix("customer:"),
                *(names.account_number(each.account), names.owner(each.account), each.currency),
                *each.major(-each.opening_minor, each.credit_minor, each.debit_minor, -each.closing_minor),
            )
            for each in moves
        ]


async def sales(scope: Scope) -> AsyncIterator[list[SalesLine]]:
    """By plan, and then all that was paid for with no plan, which is earned at once."""
    tomorrow = scope.today + timedelta(1)  # Days that have not begun have earned nothing yet.
    so_far = (
        scope if scope.closing else replace(scope, since=min(scope.since, tomorrow), until=min(scope.until, tomorrow))
    )
    plans = await all_movements(so_far, "plans")
    names = await scope.names(each.account for each in plans)
    lines = [
        SalesLine(
            *(each.account.removeprefix("plan:"), names.of(each.account), each.currency),
            *each.major(-each.opening_minor, each.credit_minor, each.debit_minor, -each.closing_minor),
        )
        for each in plans
    ]
    for each in await all_movements(so_far, "general"):
        if each.account in ("order", "sales") and (minor := each.credit_minor - each.debit_minor):
            lines.append(SalesLine(None, names.of(each.account), each.currency, *each.major(0, minor, minor, 0)))
    yield lines
