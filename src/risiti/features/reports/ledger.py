"""The reports that list entries by the day on which they count: all of them, settlements', and one customer's."""

import datetime as dt
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from risiti.common.money import Money
from risiti.features.reports.dating import NUMBER
from risiti.features.reports.scope import PAGE_ROWS, Scope, all_movements, movements
from risiti.infra.db import Row

# What a line of a statement says, by its entry's memo.
_WORDS = {
    **dict.fromkeys(("credit", "payment", "surplus"), "Payment"),
    **dict.fromkeys(("reserved", "to be refunded"), "Set aside for a refund"),
    **dict.fromkeys(("voided", "merged"), "Payment entered by mistake"),
    "period": "Subscription",
    "period returned": "Subscription time returned",
    "released": "No longer set aside",
    "reversed": "Paid back",
    "reassigned": "Payment moved",
    "corrected": "Amount corrected",
}
# With one lower bound, the index is entered at the page's first row.
_IN_PERIOD = "tenant_id = $1 AND (day, entry_id) > (greatest($2::date, $5), $6) AND day < $3"


class LedgerLine(NamedTuple):
    date: dt.date
    debit_name: str
    credit_name: str
    amount: Decimal
    currency: str
    memo: str
    number: str | None
    late_for: dt.date | None
    debit: str
    credit: str
    receipt: str | None
    cause: str | None
    entry: str


class SettlementLine(NamedTuple):
    date: dt.date
    name: str | None
    number: str | None
    step: str
    from_account: str
    to_account: str
    amount: Decimal
    currency: str
    in_transit: Decimal
    late_for: dt.date | None
    settlement: str | None


class StatementLine(NamedTuple):
    date: dt.date
    description: str
    number: str | None
    order: str | None
    currency: str
    received: Decimal | None
    spent: Decimal | None
    balance: Decimal


async def _pages(scope: Scope, entry_days: str, where: str = "true", *args: str) -> AsyncIterator[Sequence[Row]]:
    query = f"""
        SELECT day, late_for, debit_customer_id, credit_customer_id, entry.*,
               CASE WHEN day < $4 THEN number ELSE {NUMBER} END AS number
        FROM ({entry_days}) AS dated,
             LATERAL (SELECT * FROM entries WHERE tenant_id = $1 AND id = entry_id OFFSET 0) AS entry
        WHERE {where} ORDER BY day, entry_id LIMIT {PAGE_ROWS}"""
    last = dt.date.min, ""
    while rows := await scope.fetch(query, scope.open_from, *last, *args):
        yield rows
        if len(rows) < PAGE_ROWS:
            return
        last = rows[-1]["day"], rows[-1]["id"]


def _accounts(rows: Sequence[Row]) -> list[str]:
    return [row[side] for row in rows for side in ("debit", "credit")]


def _major(minor: int, row: Row) -> Decimal:
    return Money(minor, row["currency"]).major


async def entries(scope: Scope) -> AsyncIterator[list[LedgerLine]]:
    async for rows in _pages(scope, f"SELECT * FROM entry_days WHERE {_IN_PERIOD}"):
        names = await scope.names(_accounts(rows))
        yield [
            LedgerLine(
                *(row["day"], names.of(row["debit"]), names.of(row["credit"]), _major(row["amount_minor"], row)),
                *(row["currency"], row["memo"], row["number"], row["late_for"], row["debit"], row["credit"]),
                *(row["receipt_id"], row["cause_id"], row["id"]),
            )
            for row in rows
        ]


async def settlements(scope: Scope) -> AsyncIterator[list[SettlementLine]]:
    """Each step of each settlement and top-up, with all that its connection had in transit afterwards."""
    held = Counter(
        {(each.account, each.currency): each.opening_minor for each in await all_movements(scope, "general")}
    )
    is_step = "(cause_id LIKE 'stl\\_%' OR debit LIKE 'transit:%' OR credit LIKE 'transit:%')"
    async for rows in _pages(scope, f"SELECT * FROM entry_days WHERE {_IN_PERIOD}", is_step):
        names, lines = await scope.names(_accounts(rows)), []
        for row in rows:
            debit, credit, currency, minor = row["debit"], row["credit"], row["currency"], row["amount_minor"]
            held[debit, currency] += minor
            held[credit, currency] -= minor
            owned = (side for kind in ("transit:", "provider:") for side in (debit, credit) if side.startswith(kind))
            transit = "transit:" + next(owned, "").partition(":")[2]
            lines.append(
                SettlementLine(
                    *(row["day"], names.owner(transit), row["number"], row["memo"], names.of(credit), names.of(debit)),
                    *(_major(minor, row), currency, _major(held[transit, currency], row)),
                    *(row["late_for"], row["cause_id"]),
                )
            )
        yield lines


async def statement(scope: Scope, customer_id: str) -> AsyncIterator[list[StatementLine]]:
    """Their credit and their orders. Money that went straight to an order is received and spent on one line."""
    theirs, balances = f"customer:{customer_id}", Counter[str]()
    async for moves in movements(scope, "customers", theirs):
        balances.update({each.currency: -each.opening_minor for each in moves})
    yield [
        StatementLine(scope.since, "Brought forward", None, None, currency, None, None, Money(minor, currency).major)
        for currency, minor in balances.items()
        if minor
    ]
    entry_days = " UNION ".join(
        f"SELECT * FROM entry_days WHERE {side}_customer_id = $7 AND {_IN_PERIOD}" for side in ("debit", "credit")
    )
    async for rows in _pages(scope, entry_days, "true", customer_id):
        names, lines = await scope.names(_accounts(rows)), []
        for row in rows:
            sides, minor = (row["debit"], row["credit"]), row["amount_minor"]
            added = minor * ((row["credit"] == theirs) - (row["debit"] == theirs))
            came = (row["credit_customer_id"] == customer_id) - (row["debit_customer_id"] == customer_id)
            received = 0 if "service" in sides else minor * came
            balances[row["currency"]] += added
            order = next((names.owner(side) for side in sides if side.startswith("order:")), None)
            lines.append(
                StatementLine(
                    *(row["day"], _WORDS.get(row["memo"], row["memo"].capitalize()), row["number"], order),
                    *(row["currency"], _major(received, row) or None, _major(received - added, row) or None),
                    _major(balances[row["currency"]], row),
                )
            )
        yield lines
