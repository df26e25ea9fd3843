"""What stands in the way of closing a month: money up to its end that is not yet known, or not yet checked."""

from collections.abc import AsyncIterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import groupby
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from risiti.common.fields import View
from risiti.common.money import Money
from risiti.features.balances import advice, standing
from risiti.features.settlements import settlements
from risiti.infra.db import Sql
from risiti.rails.registry import RAILS
from risiti.tenants.tenants import Tenant

_SUBJECTS_SHOWN = 20

# A review that names no receipt, payment or payout, such as a parked notice's, could be about any month.
_OPEN_REVIEWS = """
    SELECT id FROM reviews WHERE tenant_id = $1 AND status = 'open' AND coalesce(
        (SELECT occurred_at FROM receipts WHERE tenant_id = $1 AND id = reviews.receipt_id),
        (SELECT created_at FROM payouts WHERE tenant_id = $1 AND id = reviews.payout_id),
        (SELECT created_at FROM payments WHERE tenant_id = $1 AND id = reviews.payment_id), '-infinity') < $2
    ORDER BY id"""
_UNKNOWN_PAYOUTS = """
    SELECT id FROM payouts WHERE tenant_id = $1 AND status = 'processing' AND created_at < $2 ORDER BY id"""
# A difference arose at some time after the opening, so it could be of any month since.
_READ_BALANCES = """
    SELECT id, name FROM connections WHERE tenant_id = $1 AND EXISTS (
        SELECT FROM balance_readings
        WHERE (tenant_id, connection_id, role) = ($1, connections.id, 'opening') AND at < $2)
    ORDER BY id"""

# The days, from $3 up to $4, that no pulls and statements cover from end to end. A statement is taken to start with the
# day of its first row, and may end a second before midnight. A connection that is off counts if money moved on it.
_UNRECONCILED = """
    SELECT id, name, ARRAY (
        SELECT day::date FROM generate_series($3::date::timestamp, $4::date - 1, '1 day') AS day,
            LATERAL (SELECT greatest(day AT TIME ZONE $2, coalesce(books_from, created_at)),
                            (day + interval '1 day') AT TIME ZONE $2) AS due(since, until)
        WHERE CASE WHEN since < until THEN NOT coalesce(covered @> tstzrange(since, until), false) END ORDER BY 1
    ) AS days
    FROM connections, LATERAL (
        SELECT range_agg(tstzrange(CASE source WHEN 'file' THEN date_trunc('day', since, $2) ELSE since END,
                                   until + interval '1 second')) AS covered
        FROM reports, LATERAL (
            SELECT (body ->> 'since')::timestamptz, (body ->> 'until')::timestamptz) AS run(since, until)
        WHERE tenant_id = $1 AND connection_id = connections.id AND created_at >= $3::date::timestamp AT TIME ZONE $2
          AND since <= until) AS runs
    WHERE tenant_id = $1 AND provider = ANY ($5) AND (enabled OR EXISTS (
        SELECT FROM account_days
        WHERE tenant_id = $1 AND account = 'provider:' || connections.id AND day >= $3 AND day < $4))
    ORDER BY id"""


class Blocker(View):
    kind: Literal["reviews", "payouts", "settlements", "balances", "reconciliation"]
    count: int = Field(description="Of reviews, payouts, settlements, currencies or days.")
    summary: str
    subjects: list[str] = Field(description=f"The ids of up to {_SUBJECTS_SHOWN} of them, or else the connection's.")
    days: list[date] = Field([])


async def find(db: Sql, tenant: Tenant, since: date, until: date, today: date) -> AsyncIterator[Blocker]:
    """Days are checked from `since`. The rest block however old they are."""
    end = datetime.combine(until, time(), ZoneInfo(tenant.time_zone))
    if ids := [row["id"] for row in await db.fetch(_OPEN_REVIEWS, tenant.id, end)]:
        yield _blocker("reviews", ids, "review is open", "reviews are open")
    if ids := [row["id"] for row in await db.fetch(_UNKNOWN_PAYOUTS, tenant.id, end)]:
        yield _blocker("payouts", ids, "payout has no known outcome", "payouts have no known outcome")
    if ids := [each.id for each in await settlements.unmatched(db, tenant.id, end)]:
        state = "in transit, short or unexplained"
        yield _blocker("settlements", ids, f"settlement is {state}", f"settlements are {state}")
    for row in await db.fetch(_READ_BALANCES, tenant.id, end):
        compared = sorted((await standing.of(db, tenant.id, row["id"])).compared.items())
        if sums := [Money(each.difference_minor, currency) for currency, each in compared if each.difference_minor]:
            yield Blocker(
                kind="balances", count=len(sums), summary=advice.summary(row["name"], sums), subjects=[row["id"]]
            )
    # The money of the others lands in another connection's account, and is checked there.
    providers = [name for name, rail in RAILS.items() if not rail.passes_money_on]
    for row in await db.fetch(_UNRECONCILED, tenant.id, tenant.time_zone, since, min(until, today), providers):
        if days := row["days"]:
            summary = f"{row['name']} is not reconciled for {_in_words(days)}."
            yield Blocker(kind="reconciliation", count=len(days), summary=summary, subjects=[row["id"]], days=days)


def _blocker(kind: Literal["reviews", "payouts", "settlements"], ids: Sequence[str], one: str, many: str) -> Blocker:
    summary = f"{len(ids):,} {one if len(ids) == 1 else many}."
    return Blocker(kind=kind, count=len(ids), summary=summary, subjects=list(ids[:_SUBJECTS_SHOWN]))


def _in_words(days: Sequence[date]) -> str:
    """Such as `1 Jan to 5 Jan, 9 Jan`."""
    runs = ([day for _, day in run] for _, run in groupby(enumerate(days), lambda each: each[1] - timedelta(each[0])))
    return ", ".join(" to ".join(f"{day:%-d %b}" for day in sorted({run[0], run[-1]})) for run in runs)
