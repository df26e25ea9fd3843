"""Receipts and the journal as CSV, oldest first. Each page is a query of its own, so a slow reader holds nothing."""

import codecs
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from risiti.common.clock import iso
from risiti.common.fields import Form, Moment, parse
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.infra.db import Database, Row
from risiti.tenants.tenants import Tenant

Sheet = Literal["receipts", "journal"]

_PAGE_ROWS = 1000
_FIRST, _LAST = datetime(1900, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
# Where a formula could start: at the cell's start, or where a spreadsheet set to another separator would cut it.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@\t\r\n\uff1d\uff0b\uff0d\uff20])")
# What a spreadsheet would rewrite: 007, 254700000001, 1E5, 3/4, 1.50. A short plain integer survives.
_NUMBER_OR_DATE = re.compile(r"(?![1-9]\d{0,10}$)\d[\d.,:/%-]*(?:[eE]\+?\d+)?")


@dataclass(frozen=True, slots=True)
class _Source:
    rows: str
    """Has `tenant_id`, `id`, `at` and `currency`."""
    columns: tuple[str, ...]


_SOURCES: dict[Sheet, _Source] = {
    "receipts": _Source(
        """SELECT *, occurred_at AS at, order_reference AS "order", payment_id AS payment,
               connection_id AS connection, customer_id AS customer,
               (SELECT account_number FROM customers WHERE (tenant_id, id) = ($1, customer_id)) AS customer_account,
               (SELECT name FROM customers WHERE (tenant_id, id) = ($1, customer_id)) AS customer_name
           FROM receipts WHERE merged_into IS NULL""",
        (
            *("id", "date", "occurred_at", "number", "direction", "leg", "amount", "fee", "surcharge", "currency"),
            *("account_reference", "payer_name", "payer_phone", "customer_account", "customer_name", "order"),
            *("customer", "payment", "connection", "route"),
        ),
    ),
    "journal": _Source(
        """SELECT *, created_at AS at, receipt_id AS receipt, cause_id AS cause,
               (SELECT number FROM receipts WHERE (tenant_id, id) = ($1, receipt_id)) AS receipt_number,
               (SELECT account_number FROM customers WHERE (tenant_id, id) = ($1, split_part(
                   CASE WHEN credit LIKE 'customer:%' THEN credit ELSE debit END, ':', 2))) AS customer_account
           FROM entries""",
        (
            *("id", "date", "created_at", "debit", "credit", "amount", "currency", "memo", "receipt_number"),
            *("customer_account", "receipt", "cause"),
        ),
    ),
}


class _Period(Form):
    since: Moment | None
    until: Moment | None


def export(
    db: Database, tenant: Tenant, sheet: Sheet, since: datetime | None, until: datetime | None
) -> AsyncIterator[bytes]:
    """From `since` up to but not including `until`. A bad period is refused here, before the first byte."""
    since, until = period(since, until, tenant)
    return _pages(db, tenant, _SOURCES[sheet], since or _FIRST, until or _LAST)


def period(since: datetime | None, until: datetime | None, tenant: Tenant) -> tuple[datetime | None, datetime | None]:
    """The two ends of a period that someone asked for, checked and in UTC."""
    asked = parse(_Period, {"since": at_home(since, tenant), "until": at_home(until, tenant)})
    if asked.since and asked.until and asked.since >= asked.until:
        raise Invalid("since", "must be before until.")
    return asked.since, asked.until


def at_home(moment: datetime | None, tenant: Tenant) -> datetime | None:
    """A time with no offset is in the tenant's zone."""
    return moment and moment.replace(tzinfo=moment.tzinfo or ZoneInfo(tenant.time_zone))


def as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running it as a formula, or rewriting it as a number or a date."""
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else _FORMULA.sub(r"\1'", text)


async def _pages(
    db: Database, tenant: Tenant, source: _Source, since: datetime, until: datetime
) -> AsyncIterator[bytes]:
    yield codecs.BOM_UTF8 + _csv([source.columns])  # Without the mark, Excel misreads accents.
    query = f"""SELECT * FROM ({source.rows}) AS sheet
                WHERE tenant_id = $1 AND (at, id) > ($2, $3) AND at < $4 ORDER BY at, id LIMIT {_PAGE_ROWS}"""
    zone, after = ZoneInfo(tenant.time_zone), (since, "")
    while rows := await _by_index(db, query, tenant.id, *after, until):
        yield _csv([_cell(row, column, zone) for column in source.columns] for row in rows)
        after = rows[-1]["at"], rows[-1]["id"]


async def _by_index(db: Database, query: str, *args: object) -> Sequence[Row]:
    """Just after a large import the planner's figures are stale, and it would sort all that is left for each page."""
    async with db.transaction("READ ONLY") as tx:
        await tx.execute("SET LOCAL enable_sort = off; SET LOCAL enable_seqscan = off")
        return await tx.fetch(query, *args)


def _cell(row: Row, column: str, zone: ZoneInfo) -> str:
    if column == "date":
        return str(row["at"].astimezone(zone).date())
    if column in ("amount", "fee", "surcharge"):
        return str(Money(row[f"{column}_minor"], row["currency"]).major)
    value = row[column]
    return iso(value.replace(microsecond=0)) if isinstance(value, datetime) else as_text(value or "")


def _csv(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
