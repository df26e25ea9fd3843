from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from risiti.books.views import SettlementView
from risiti.common.counts import counted
from risiti.common.money import Money
from risiti.features.settlements.owed import UNSETTLED
from risiti.features.settlements.settlements import OPEN, ROWS, UNEXPLAINED, view
from risiti.infra.db import Sql
from risiti.rails.registry import RAILS
from risiti.tenants.attention import MOST, Item

_TO_THE_BANK = timedelta(days=5)  # A transfer on the eve of a long weekend, and a day for the statement.
_TO_BE_SETTLED = timedelta(days=12)  # Seven working days, the longest that a provider states, and a holiday.
_NEXT_SETTLEMENT = timedelta(days=4)  # A card payment is often settled a working day after the transfers of its day.
_TO_BE_PULLED = timedelta(minutes=10)
_NAMES_SHOWN = 3
_BANKS = [name for name, rail in RAILS.items() if rail.is_bank]


async def _names(db: Sql, tenant_id: str) -> dict[str, str]:
    return {
        row["id"]: row["name"]
        for row in await db.fetch("SELECT id, name FROM connections WHERE tenant_id = $1", tenant_id)
    }


def _listed(numbers: list[str], count: int, joiner: str = ", ") -> str:
    more = count - min(len(numbers), _NAMES_SHOWN)
    return joiner.join(numbers[:_NAMES_SHOWN]) + (f"{joiner}{more:,} more" if more > 0 else "")


def troubles(settlement: SettlementView) -> list[str]:
    """What is wrong with it, in sentences."""
    coverage, found = settlement.coverage, []

    def money(minor: int) -> Money:
        return Money(abs(minor), settlement.currency)

    names = [f"{each.number or each.receipt} ({money(each.amount_minor)})" for each in coverage.missing]
    if not settlement.is_accepted:
        if coverage.is_one_of:
            found.append(f"It did not pay for one of these equal payments: {_listed(names, len(names), ' or ')}.")
        elif names:
            which = "payment" if coverage.left_out == 1 else "payments"
            found.append(f"It did not pay for {which} {_listed(names, coverage.left_out)}.")
        if settlement.unexplained_minor > 0 and not coverage.is_one_of:
            found.append(f"No fee, refund or chargeback explains {money(settlement.unexplained_minor)} of it.")
        if settlement.unexplained_minor < 0:
            found.append(f"It is {money(settlement.unexplained_minor)} more than its payments in the books come to.")
        if coverage.unknown:
            found.append(f"It lists payments that the books lack: {_listed(coverage.unknown, len(coverage.unknown))}.")
    if settlement.short_at_bank_minor:
        found.append(f"The bank has {money(settlement.short_at_bank_minor)} less of it than was sent.")
    return found


async def in_question(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    rows = await db.fetch(
        f"""(SELECT * FROM {ROWS} WHERE tenant_id = $1 AND {OPEN} AND standing <> 'in_transit'
             ORDER BY occurred_at DESC LIMIT {MOST})
            UNION ALL (SELECT * FROM {ROWS} WHERE tenant_id = $1 AND {UNEXPLAINED} AND standing <> 'short'
                AND created_at < $2 LIMIT {MOST})""",
        *(tenant_id, now - _TO_BE_PULLED),
    )
    names = await _names(db, tenant_id) if rows else {}
    for row in rows:
        settlement, name = view(row), names[row["connection_id"]]
        what = f"{name}'s {settlement.kind.replace('_', '-')} of {Money(settlement.amount_minor, settlement.currency)}"
        if settlement.status == "withheld":
            kind, summary, advice = "withheld", f"{what} is being withheld.", f"Ask {name} what it needs to release it."
        elif settlement.status == "short":
            kind, summary = "short", f"{what} is short by {Money(settlement.short_minor, settlement.currency)}."
            advice = "If the rest does not follow, ask for it, or write it off."
        else:
            kind, summary = "unexplained", f"{what} does not agree with the books."
            advice = "Upload the provider's export for those days, or accept it as it is."
        is_only_skipped = kind == "short" and settlement.short_minor == row["left_out_minor"]
        yield Item(
            kind=f"settlement.{kind}",
            subject=settlement.id,
            since=settlement.created_at,
            is_alerting=not is_only_skipped or now - settlement.occurred_at > _NEXT_SETTLEMENT,
            summary=" ".join([summary, *troubles(settlement)]),
            advice=advice,
            link=f"/console/settlements/{settlement.id}",
        )


async def not_at_bank(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    """Only what a connected bank could have shown. One item for each provider, however many there are."""
    for row in await db.fetch(
        f"""SELECT name, late.* FROM connections, LATERAL (
                SELECT count(*), (array_agg(id))[1] AS id, min(occurred_at) AS oldest, max(occurred_at) AS newest,
                       (array_agg(in_transit_minor))[1] AS minor, (array_agg(currency))[1] AS currency
                FROM (SELECT * FROM settlements WHERE tenant_id = $1 AND connection_id = connections.id AND {OPEN}
                          AND kind = 'settlement' AND in_transit_minor > 0 AND occurred_at < $2
                          AND (standing = 'in_transit' OR in_transit_minor = amount_minor)
                          AND occurred_at >= (SELECT min(coalesce(books_from, created_at)) FROM connections
                                              WHERE tenant_id = $1 AND provider = ANY ($3) AND enabled)
                      ORDER BY occurred_at LIMIT {MOST}) AS each) AS late
            WHERE tenant_id = $1 AND count > 0""",
        *(tenant_id, now - _TO_THE_BANK, _BANKS),
    ):
        oldest = f"{Money(row['minor'], row['currency'])}, sent {(now - row['oldest']).days} days ago"
        yield Item(
            kind="settlement.overdue",
            subject=row["id"],
            since=row["oldest"] + _TO_THE_BANK,
            worse_at=row["newest"] + _TO_THE_BANK,
            summary=f"{counted(row['count'], 'settlement', most=MOST)} from {row['name']} cannot be found at your "
            f"bank. {'The oldest' if row['count'] > 1 else 'It'} is {oldest}.",
            advice="Upload the bank's statement. Then match it, or say that it arrived in another account.",
            link=f"/console/settlements/{row['id']}",
        )


async def never_settled(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        f"""SELECT id, name, late.* FROM connections, LATERAL (
                SELECT count(*), min(occurred_at) AS oldest, array_agg(coalesce(number, receipt_id)) AS numbers FROM (
                    SELECT * FROM {UNSETTLED} AND connection_id = connections.id AND occurred_at < $2
                        AND leg = 'in' AND reversed_minor < amount_minor
                    ORDER BY occurred_at LIMIT {MOST}) AS each) AS late
            WHERE tenant_id = $1 AND enabled AND count > 0""",
        *(tenant_id, now - _TO_BE_SETTLED),
    ):
        yield Item(
            kind="settlement.overdue",
            subject=row["id"],
            since=row["oldest"] + _TO_BE_SETTLED,
            summary=f"{row['name']} has not settled {counted(row['count'], 'payment', most=MOST)} made over "
            f"{_TO_BE_SETTLED.days} days ago: {_listed(row['numbers'], row['count'])}.",
            advice=f"Ask {row['name']} why. If it did settle them, enter that settlement, or mark them as settled.",
            link="/console/settlements/unsettled",
        )
