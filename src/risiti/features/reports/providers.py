"""The report by provider: why each connection's balance, and the cash, moved as it did."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.features.reports.scope import Scope, all_movements
from risiti.infra.db import Row

_BY_LEG = {"in": "collected", "out": "payouts", "reversal": "refunds", "fee": "fees"}
_BY_OTHER_SIDE = {"transit": "settled", "bank": "settled", "payouts": "payouts"}
_MONEY_OUT = ("fees", "refunds", "payouts", "settled")

# The period's entries, added up by all that decides their column.
_SUMS = """
    SELECT day, regexp_replace(debit, '^(customer|order):.*', '\\1') AS debit,
           regexp_replace(credit, '^(customer|order):.*', '\\1') AS credit, memo, currency, connection_id,
           (SELECT leg FROM receipts WHERE tenant_id = $1 AND id = receipt_id) AS leg, sum(amount_minor) AS minor
    FROM entry_days, LATERAL (SELECT * FROM entries WHERE tenant_id = $1 AND id = entry_id OFFSET 0) AS entry
    WHERE entry_days.tenant_id = $1 AND day >= $2 AND day < $3 AND NOT 'service' IN (debit, credit)
    GROUP BY 1, 2, 3, 4, 5, 6, 7"""


class ProviderLine(NamedTuple):
    connection: str | None
    name: str
    provider: str | None
    currency: str
    opening: Decimal
    collected: Decimal
    for_others: Decimal
    fees: Decimal
    refunds: Decimal
    payouts: Decimal
    settled: Decimal
    adjusted: Decimal
    closing: Decimal


async def by_provider(scope: Scope) -> AsyncIterator[list[ProviderLine]]:
    sums = defaultdict[tuple[str, str], Counter[str]](Counter)
    for each in await all_movements(scope, "general"):
        if _holds_money(each.account):
            sums[each.account, each.currency]["opening"] = each.opening_minor
    for row in await scope.fetch(_SUMS):
        for account, column, minor in _parts(row):
            sums[account, row["currency"]][column] += minor
    names, lines = await scope.names(account for account, _ in sums), []
    for (account, currency), minors in sorted(sums.items()):
        minors["closing"] = minors.total()
        shown = (-minors[name] if name in _MONEY_OUT else minors[name] for name in ProviderLine._fields[4:])
        who = account.partition(":")[2] or None, names.of(account), names.provider(account)
        lines.append(ProviderLine(*who, currency, *(Money(minor, currency).major for minor in shown)))
    yield lines


async def collected_by_day(scope: Scope) -> dict[str, dict[str | None, Counter[date]]]:
    """The column `collected` in minor units, by currency, connection and day. Cash has no connection."""
    sums: dict[str, dict[str | None, Counter[date]]] = {}
    for row in await scope.fetch(_SUMS):
        for account, column, minor in _parts(row):
            if column == "collected":
                days = sums.setdefault(row["currency"], {}).setdefault(account.partition(":")[2] or None, Counter())
                days[row["day"]] += minor
    return sums


def _holds_money(account: str) -> bool:
    return account == "cash" or account.startswith("provider:")


def _parts(row: Row) -> Iterator[tuple[str, str, int]]:
    """What these entries add to which column of which provider. Money out is negative."""
    minor, through = int(row["minor"]), str(accounts.provider(row["connection_id"]))
    for account, other, signed in (row["debit"], row["credit"], minor), (row["credit"], row["debit"], -minor):
        kind, _, id = account.partition(":")
        if _holds_money(account):
            yield account, _column(row, other.partition(":")[0], signed), signed
        # The rest change no provider's balance. They show that money belongs in another column.
        elif kind == "others" and other not in ("reserved", "returns"):
            yield through, "collected", signed
            yield through, "for_others", -signed
        elif kind == "transit" and other == "fees":
            yield str(accounts.provider(id)), "fees", signed
            yield str(accounts.provider(id)), "settled", -signed
        elif kind == "transit" and row["leg"] and not _holds_money(other):  # A bank's row proved to be own money.
            yield through, _BY_LEG[row["leg"]], signed
            yield through, "settled", -signed


def _column(row: Row, other_kind: str, signed: int) -> str:
    if other_kind == "fees":
        # What a payer added to cover the fee was collected from them. A void takes that out, and gives the fee back.
        is_surcharge = row["memo"] == "fee paid by payer" or (row["memo"] in ("voided", "merged") and signed < 0)
        return "collected" if is_surcharge else "fees"
    return _BY_OTHER_SIDE.get(other_kind) or _BY_LEG.get(row["leg"], "adjusted")
