"""The totals of a whole list, by currency. They are read from the tallies, so a long list costs no more than a short.

A tally may hold a whole day, so `since` and `until` must be midnights in the tenant's time zone.
"""

from typing import Literal, NamedTuple

from risiti.infra.db import Paging, Sql

_RECEIPT_MEASURES = {
    "in": ["collected", "recovered", "came back", "others"],
    "out": ["out"],
    "void": [],
}
_EVERY_RECEIPT = _RECEIPT_MEASURES["in"] + _RECEIPT_MEASURES["out"]

_TALLIES = "SELECT at, measure, currency, count, amount_minor FROM tallies WHERE tenant_id = $1"
# Tallies are not kept for each customer, who has few receipts.
_OF_CUSTOMER = """
    SELECT occurred_at AS at, measure, currency, 1 AS count, minor AS amount_minor
    FROM receipts, LATERAL (VALUES ('others', others_minor), (
        CASE WHEN direction = 'out' THEN 'out' WHEN leg <> 'in' THEN 'came back' ELSE 'collected' END,
        amount_minor - others_minor)) AS part(measure, minor)
    WHERE tenant_id = $1 AND customer_id = $5 AND merged_into IS NULL AND minor <> 0"""
_AWAITING_OTP = """
    SELECT created_at AS at, 'otp' AS measure, currency, 1 AS count, amount_minor
    FROM payouts WHERE tenant_id = $1 AND needs_otp"""


class Sum(NamedTuple):
    of: str
    """A status, or for receipts `collected`, `came back`, `others` or `out`."""
    currency: str
    rows: int
    amount_minor: int


async def of_receipts(db: Sql, tenant_id: str, paging: Paging, direction: str | None) -> list[Sum]:
    """Void receipts count in none."""
    measures = _RECEIPT_MEASURES.get(direction or "", _EVERY_RECEIPT)
    if paging.customer_id:
        return await _sums(db, _OF_CUSTOMER, tenant_id, paging, measures, paging.customer_id)
    return await _sums(db, _TALLIES, tenant_id, paging, measures)


async def by_status(
    db: Sql, tenant_id: str, paging: Paging, kind: Literal["order", "payment", "payout"], status: str | None
) -> list[Sum]:
    return await _sums(db, _TALLIES, tenant_id, paging, [f"{kind}.{status or '%'}"])


async def of_payouts_awaiting_otp(db: Sql, tenant_id: str, paging: Paging) -> list[Sum]:
    return await _sums(db, _AWAITING_OTP, tenant_id, paging, ["otp"])


async def _sums(db: Sql, lines: str, tenant_id: str, paging: Paging, measures: list[str], *more: str) -> list[Sum]:
    rows = await db.fetch(
        f"""SELECT CASE measure WHEN 'recovered' THEN 'collected' ELSE substr(measure, strpos(measure, '.') + 1) END,
                   currency, sum(count), sum(amount_minor)
            FROM ({lines}) AS lines
            WHERE at >= coalesce($2::timestamptz, '-infinity') AND at < coalesce($3::timestamptz, 'infinity')
              AND measure LIKE ANY ($4)
            GROUP BY 1, 2 HAVING sum(count) <> 0 ORDER BY 3 DESC, 1, 2""",
        *(tenant_id, paging.since, paging.until, measures, *more),
    )
    return [Sum(of, currency, int(count), int(minor)) for of, currency, count, minor in rows]
