"""Closing a month. From then on its reports never change, and what arrives late counts on the first open day."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from risiti.common.fields import Form, Note, View
from risiti.errors import Conflict, NotFound
from risiti.features.reports import blockers, dating, names
from risiti.features.reports.blockers import Blocker
from risiti.features.reports.scope import FIRST_DAY, month_after, today
from risiti.infra import audit
from risiti.infra.db import Database, Sql
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

_FREEZE_NUMBERS = f"""
    UPDATE entry_days SET number = latest.number FROM (
        SELECT entry_id, {dating.NUMBER} AS number
        FROM entry_days, LATERAL (SELECT * FROM entries WHERE tenant_id = $1 AND id = entry_id OFFSET 0) AS entry
        WHERE entry_days.tenant_id = $1 AND day >= $2 AND day < $3
          AND number IS DISTINCT FROM {dating.NUMBER}) AS latest
    WHERE tenant_id = $1 AND entry_days.entry_id = latest.entry_id"""


class Closing(Form):
    reason: Note | None = Field(None, description="Closes the month in spite of its blockers, and says why.")


class Month(View):
    month: str = Field(description="Such as 2026-01.")
    status: Literal["under_way", "open", "closed"] = Field(description="`open` has ended, and is not closed.")
    blockers: list[Blocker] = Field(description="Of a closed month, those in spite of which it was closed.")
    closed_at: datetime | None = None
    closed_by: str | None = None
    reason: str | None = None

    @property
    def first_day(self) -> date:
        return date.fromisoformat(f"{self.month}-01")


def parse(text: str, tenant: Tenant, now: datetime) -> date:
    """The first day of a month that has begun."""
    try:
        first = date.fromisoformat(f"{text}-01")
    except ValueError:
        first = date.min
    if not (FIRST_DAY <= first <= today(tenant, now) and text == f"{first:%Y-%m}"):
        raise NotFound("month", f"{text}. Give one that has begun, such as {today(tenant, now):%Y-%m}")
    return first


async def open_from(db: Sql, tenant_id: str) -> date | None:
    """The first day that is not closed. None if no month is."""
    day: date | None = await db.fetchval("SELECT max(open_from) FROM closings WHERE tenant_id = $1", tenant_id)
    return day


async def get(db: Database, tenant: Tenant, first: date, now: datetime) -> Month:
    await dating.catch_up(db, tenant)
    return await _read(db, tenant, first, now)


async def _read(db: Sql, tenant: Tenant, first: date, now: datetime) -> Month:
    month, until, day = f"{first:%Y-%m}", month_after(first), today(tenant, now)
    if row := await db.fetchrow(
        """SELECT created_at AS closed_at, actor AS closed_by, reason, blockers FROM closings
           WHERE tenant_id = $1 AND open_from >= $2 ORDER BY open_from LIMIT 1""",
        *(tenant.id, until),
    ):
        return Month(month=month, status="closed", **row)
    found = [each async for each in blockers.find(db, tenant, await open_from(db, tenant.id) or first, until, day)]
    return Month(month=month, status="open" if until <= day else "under_way", blockers=found)


async def close(db: Database, caller: Caller, first: date, form: Closing, now: datetime) -> Month:
    """Closes every earlier month too. Closing a month again changes nothing."""
    tenant, until = caller.tenant, month_after(first)
    await dating.catch_up(db, tenant)
    db.last_step()
    async with db.transaction() as tx:
        while await dating.date_batch(tx, tenant):
            pass
        month = await _read(tx, tenant, first, now)
        if month.status == "closed":
            return month
        refuse_unless_closable(month, form)
        await tx.execute(_FREEZE_NUMBERS, tenant.id, await open_from(tx, tenant.id) or date.min, until)
        await names.keep(tx, tenant.id, until)
        await tx.execute(
            """INSERT INTO closings (tenant_id, open_from, actor, reason, blockers, created_at)
               VALUES ($1, $2, $3, $4, $5, $6)""",
            *(tenant.id, until, caller.actor.name, form.reason, month.blockers, now),
        )
        note = " ".join(filter(None, [f"{month.month}.", *(each.summary for each in month.blockers), form.reason]))
        await audit.write(tx, caller.actor, now, tenant.id, "month_closed", note)
        return await _read(tx, tenant, first, now)


def refuse_unless_closable(month: Month, form: Closing) -> None:
    name = f"{month.first_day:%B %Y}"
    if month.status == "under_way":
        raise Conflict(f"{name} has not ended yet.", code="month-under-way")
    if month.blockers and not form.reason:
        said = " ".join(each.summary for each in month.blockers)
        raise Conflict(
            f"{name} cannot be closed yet. {said} Put that right, or give a reason to close it anyway.",
            code="month-blocked",
        )
