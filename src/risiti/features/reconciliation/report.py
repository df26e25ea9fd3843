"""What one run, a pull or a file, found. `run.py` fills it in."""

import datetime as dt
from datetime import datetime
from typing import Literal

from pydantic import Field

from risiti.common.fields import View
from risiti.common.money import Money
from risiti.infra.db import Database, Page, Paging, Row, Sql, one, page
from risiti.rails.notice import Leg
from risiti.rails.statements.statement import BalanceCheck

Source = Literal["pull", "file"]
Direction = Literal["in", "out"]
Heading = Literal["matched", "found", "differs", "parked", "earlier", "unreadable", "not_income", "missing", "fees"]

ROWS_SHOWN = 25
ROWS_PREVIEWED = 10_000  # A reply of about 3 MB, and more than anyone will check.


class ReportRow(View):
    kind: Leg | None = Field(None, description="A payment in, money out, a fee or a reversal. Null if unclear.")
    direction: Direction | None = None
    number: str | None = None
    amount_minor: int | None = None
    currency: str | None = None
    receipt: str | None = None
    note: str | None = None
    date: dt.date | None = Field(None, description="In the tenant's time zone.")
    account_reference: str | None = Field(None, description="As the payer typed it.")
    customer: str | None = None
    order: str | None = None
    owner: str | None = Field(None, description="The customer's account and name, and the order. Null: nobody's yet.")


class Tally(View):
    count: int = 0
    in_minor: dict[str, int] = Field({}, description="Money in, by currency.")
    out_minor: dict[str, int] = Field({}, description="Money out, by currency.")
    first: list[ReportRow] = Field(
        [],
        description=f"Up to {ROWS_SHOWN} rows, or {ROWS_PREVIEWED:,} new ones in a dry run. No matches.",
    )

    def add(self, amount: Money | None, direction: Direction, count: int = 1) -> None:
        self.count += count
        if amount:
            sums = self.in_minor if direction == "in" else self.out_minor
            sums[amount.currency] = sums.get(amount.currency, 0) + amount.minor


class Report(View):
    id: str | None = Field(description="Null for a dry run, which is not stored.")
    connection: str
    source: Source
    dry_run: bool
    since: datetime | None = None
    until: datetime | None = None
    money_in_only: bool = Field(False, description="A file that a mapping read, whose money out is not booked.")
    agrees: bool = Field(True, description="Nothing differs, waits, is unreadable or missing, and balances add up.")
    rows: int = 0
    matched: Tally = Field(default_factory=Tally, description="In the books already.")
    found: Tally = Field(default_factory=Tally, description="Booked by this run.")
    differs: Tally = Field(default_factory=Tally, description="In the books with another amount.")
    parked: Tally = Field(default_factory=Tally, description="Waiting in review, uncredited.")
    earlier: Tally = Field(default_factory=Tally, description="From before `books_from`, so not credited.")
    unreadable: Tally = Field(default_factory=Tally)
    not_income: Tally = Field(default_factory=Tally, description="Sweeps, settlements and rows that moved no money.")
    missing: Tally = Field(default_factory=Tally, description="In our books, but not in theirs.")
    fees: Tally = Field(default_factory=Tally, description="All that the rows show, booked now or before.")
    balances: list[BalanceCheck] = Field([])
    notes: list[str] = Field([])
    unread_columns: list[str] = Field([], description="A file's columns that played no part.")
    created_at: datetime

    def tally(self, heading: Heading) -> Tally:
        tally: Tally = getattr(self, heading)
        return tally


async def store(db: Database, tenant_id: str, report: Report) -> None:
    db.last_step()  # A run can be repeated, but its report is made once.
    await db.execute(
        """INSERT INTO reports (tenant_id, id, connection_id, source, agrees, body, created_at)
           VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        *(tenant_id, report.id, report.connection, report.source, report.agrees, report, report.created_at),
    )


def _view(row: Row) -> Report:
    return Report.model_validate(row["body"])


async def get(db: Sql, tenant_id: str, id: str) -> Report:
    return _view(await one(db, "report", "reports", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, source: Source | None, agrees: bool | None) -> Page[Report]:
    where = {"source = ?": source, "agrees = ?": agrees}
    return await page(db, _view, "reports", tenant_id, paging, where)
