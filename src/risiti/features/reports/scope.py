"""The days that a report is for, and the reading that all reports share."""

from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

from risiti.common.money import Money
from risiti.features.reports import dating, names
from risiti.features.reports.names import Names
from risiti.infra.db import Database, Row
from risiti.tenants.tenants import Tenant

FIRST_DAY, LAST_DAY = date(1900, 1, 1), date(9999, 1, 1)
PAGE_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Scope:
    db: Database
    tenant: Tenant
    since: date
    until: date
    """The day after the last."""
    today: date
    closing: date | None
    """If all its days are closed, the first day that their closing left open."""
    open_from: date
    """The tenant's first open day."""

    @property
    def has_start(self) -> bool:
        return self.since > FIRST_DAY

    @property
    def has_end(self) -> bool:
        return self.until < LAST_DAY

    @property
    def last(self) -> date:
        return self.until - timedelta(1)

    async def names(self, accounts: Iterable[str]) -> Names:
        return await names.read(self.db, self.tenant.id, accounts, self.closing)

    async def fetch(self, query: str, *args: object) -> Sequence[Row]:
        """In the query, $1 is the tenant, and $2 and $3 are `since` and `until`."""
        return await by_index(self.db, query, self.tenant.id, self.since, self.until, *args)


@dataclass(frozen=True, slots=True)
class Moved:
    """One account's part in the scope's days. A balance is its debits less its credits."""

    account: str
    currency: str
    opening_minor: int
    debit_minor: int
    credit_minor: int

    @property
    def closing_minor(self) -> int:
        return self.opening_minor + self.debit_minor - self.credit_minor

    def major(self, *minors: int) -> list[Decimal]:
        return [Money(minor, self.currency).major for minor in minors]


def today(tenant: Tenant, now: datetime) -> date:
    return now.astimezone(ZoneInfo(tenant.time_zone)).date()


def month_after(day: date) -> date:
    return (day.replace(day=28) + timedelta(4)).replace(day=1)


async def open_scope(db: Database, tenant: Tenant, now: datetime, since: date | None, until: date | None) -> Scope:
    since, until = since or FIRST_DAY, until or LAST_DAY
    await dating.catch_up(db, tenant)
    (row,) = await db.fetch(
        """SELECT min(open_from) FILTER (WHERE open_from >= $2) AS closing, max(open_from) AS open_from
           FROM closings WHERE tenant_id = $1""",
        *(tenant.id, until),
    )
    return Scope(db, tenant, since, until, today(tenant, now), row["closing"], row["open_from"] or FIRST_DAY)


async def by_index(db: Database, query: str, *args: Any) -> Sequence[Row]:
    """Just after a large import the planner's figures are stale, and it would sort all that is left for each page."""
    async with db.transaction("READ ONLY") as tx:
        await tx.execute("SET LOCAL enable_sort = off; SET LOCAL enable_seqscan = off")
        return await tx.fetch(query, *args)


def _sums_before(day: str) -> str:
    return f"""SELECT debited_minor, credited_minor FROM account_days
               WHERE tenant_id = $1 AND account = page.account AND currency = page.currency AND day < {day}
               ORDER BY day DESC LIMIT 1"""


async def movements(
    scope: Scope, book: Literal["general", "customers", "plans"], account: str | None = None
) -> AsyncIterator[list[Moved]]:
    """Each account that had a balance or moved, a page at a time. It reads two rows for each."""
    only = "AND account = $5" if account else ""
    query = f"""
        SELECT account, currency, coalesce(before.debited_minor - before.credited_minor, 0),
               coalesce(after.debited_minor, 0) - coalesce(before.debited_minor, 0),
               coalesce(after.credited_minor, 0) - coalesce(before.credited_minor, 0)
        FROM (
            SELECT account, currency FROM ledger_accounts
            WHERE tenant_id = $1 AND book = $4 AND (account, currency) > ($5, $6) {only}
            ORDER BY account, currency LIMIT {PAGE_ROWS}) AS page
        LEFT JOIN LATERAL ({_sums_before("$2")}) AS before ON true
        LEFT JOIN LATERAL ({_sums_before("$3")}) AS after ON true
        ORDER BY account, currency"""
    last = account or "", ""
    while rows := await scope.fetch(query, book, *last):
        yield [Moved(name, currency, *map(int, sums)) for name, currency, *sums in rows if any(sums)]
        last = rows[-1]["account"], rows[-1]["currency"]


async def all_movements(scope: Scope, book: Literal["general", "plans"]) -> list[Moved]:
    return [each async for page in movements(scope, book) for each in page]
