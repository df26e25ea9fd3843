"""Receipts and the journal as they stand, oldest first. Each page is its own query, so a slow reader holds nothing."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from risiti.common.money import Money
from risiti.features.reports import dating, names
from risiti.features.reports.names import Names
from risiti.features.reports.scope import by_index
from risiti.infra.db import Database, Row
from risiti.infra.spreadsheets.writing import Cell, Rows
from risiti.tenants.tenants import Tenant

_PAGE_ROWS = 1000
_FIRST, _LAST = datetime(1900, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
_HOLDS_MONEY = "'^(provider:|transit:|cash$|bank$)'"

# Whom `receipt` is for. A refund or reversal is for whoever its payment was, and a payout for whose credit it drew on.
_FOR = """
    LEFT JOIN LATERAL (
        SELECT number AS reverses_number, customer_id AS first_customer_id, order_reference AS first_order
        FROM receipts WHERE tenant_id = $1 AND id = coalesce((
            SELECT reverses_id FROM receipts WHERE tenant_id = $1 AND id = receipt.reverses_id), receipt.reverses_id)
        OFFSET 0) AS original ON true,
    LATERAL (SELECT
        coalesce(receipt.order_reference, first_order) AS for_order,
        coalesce('customer:' || coalesce(receipt.customer_id, first_customer_id, (
            SELECT customer_id FROM payouts WHERE tenant_id = $1 AND id = receipt.payout_id)), '') AS whose) AS owner"""


@dataclass(frozen=True, slots=True)
class Source:
    rows: str
    """Has `tenant_id`, `id`, `at` and `currency`, and the accounts that `_NAMED` reads its columns from."""
    columns: tuple[str, ...]


# Programs read these by position, so a new column goes at the end.
RECEIPTS = Source(
    f"""SELECT receipt.*, occurred_at AS at, order_reference AS "order", payment_id AS payment,
            connection_id AS connection, customer_id AS customer,
            (SELECT account_number FROM customers WHERE (tenant_id, id) = ($1, customer_id)) AS customer_account,
            (SELECT name FROM customers WHERE (tenant_id, id) = ($1, customer_id)) AS customer_name,
            CASE direction WHEN 'in' THEN amount_minor ELSE -amount_minor END AS signed_amount_minor,
            coalesce('provider:' || connection_id, 'cash') AS through, whose, for_order, reverses_number
        FROM receipts AS receipt {_FOR} WHERE merged_into IS NULL AND settlement_id IS NULL""",
    (
        *("id", "date", "occurred_at", "number", "direction", "leg", "amount", "fee", "surcharge", "currency"),
        *("account_reference", "payer_name", "payer_phone", "customer_account", "customer_name", "order"),
        *("customer", "payment", "connection", "route"),
        *("signed_amount", "connection_name", "provider", "for_account", "for_name", "for_order", "reverses_number"),
    ),
)
JOURNAL = Source(
    f"""SELECT entry.*, entry.created_at AS at, receipt_id AS receipt, cause_id AS cause, number AS receipt_number,
            (SELECT account_number FROM customers WHERE (tenant_id, id) = ($1, split_part(
                CASE WHEN credit LIKE 'customer:%' THEN credit ELSE debit END, ':', 2))) AS customer_account,
            amount_minor * ((debit ~ {_HOLDS_MONEY})::int - (credit ~ {_HOLDS_MONEY})::int) AS signed_amount_minor,
            CASE WHEN credit LIKE 'customer:%' THEN credit WHEN debit LIKE 'customer:%' THEN debit ELSE whose END
                AS whose,
            for_order, (SELECT day FROM entry_days WHERE tenant_id = $1 AND entry_id = entry.id) AS counts_on
        FROM entries AS entry LEFT JOIN LATERAL (
            SELECT number, customer_id, order_reference, reverses_id, payout_id FROM receipts
            WHERE tenant_id = $1 AND id = receipt_id OFFSET 0) AS receipt ON true {_FOR}""",
    (
        *("id", "date", "created_at", "debit", "credit", "amount", "currency", "memo", "receipt_number"),
        *("customer_account", "receipt", "cause"),
        *("signed_amount", "debit_name", "credit_name", "for_account", "for_name", "for_order", "counts_on"),
    ),
)
_NAMED = {
    "connection_name": (Names.of, "through"),
    "provider": (Names.provider, "through"),
    "debit_name": (Names.of, "debit"),
    "credit_name": (Names.of, "credit"),
    "for_account": (Names.account_number, "whose"),
    "for_name": (Names.owner, "whose"),
}


async def pages(
    db: Database, tenant: Tenant, source: Source, since: datetime | None, until: datetime | None
) -> AsyncIterator[Rows]:
    if "counts_on" in source.columns:
        await dating.catch_up(db, tenant)
    query = f"""SELECT * FROM ({source.rows}) AS sheet
                WHERE tenant_id = $1 AND (at, id) > ($2, $3) AND at < $4 ORDER BY at, id LIMIT {_PAGE_ROWS}"""
    zone, after = ZoneInfo(tenant.time_zone), (since or _FIRST, "")
    while rows := await by_index(db, query, tenant.id, *after, until or _LAST):
        called = await names.read(db, tenant.id, _accounts(source, rows))
        yield [[_cell(row, column, zone, called) for column in source.columns] for row in rows]
        after = rows[-1]["at"], rows[-1]["id"]


def _accounts(source: Source, rows: Sequence[Row]) -> list[str]:
    return [row[account] for column, (_, account) in _NAMED.items() if column in source.columns for row in rows]


def _cell(row: Row, column: str, zone: ZoneInfo, called: Names) -> Cell:
    if column in ("amount", "signed_amount", "fee", "surcharge"):
        return Money(row[f"{column}_minor"], row["currency"]).major
    if column in _NAMED:
        name, account = _NAMED[column]
        return name(called, row[account])
    cell: Cell = row["at"].astimezone(zone).date() if column == "date" else row[column]
    return cell
