"""Every sheet that can be downloaded, by name, and the period that someone asks it for."""

from collections.abc import AsyncIterator, Callable
from datetime import date, datetime, time
from typing import Literal
from zoneinfo import ZoneInfo

from risiti.common.fields import Form, Moment, parse
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.reports import balances, ledger, providers, records
from risiti.features.reports.scope import Scope, open_scope
from risiti.infra.spreadsheets.writing import Output, Rows
from risiti.tenants.tenants import Tenant

Sheet = Literal[
    "receipts",
    "journal",
    "trial-balance",
    "providers",
    "sales",
    "customer-balances",
    "settlements",
    "ledger",
    "statement",
]

REPORTS: dict[str, tuple[tuple[str, ...], Callable[[Scope], AsyncIterator[Rows]]]] = {
    "trial-balance": (balances.AccountLine._fields, balances.trial_balance),
    "providers": (providers.ProviderLine._fields, providers.by_provider),
    "sales": (balances.SalesLine._fields, balances.sales),
    "customer-balances": (balances.CustomerLine._fields, balances.of_customers),
    "settlements": (ledger.SettlementLine._fields, ledger.settlements),
    "ledger": (ledger.LedgerLine._fields, ledger.entries),
}
"""Those of the whole business, each with its columns."""
_RECORDS = {"receipts": records.RECEIPTS, "journal": records.JOURNAL}


class _Period(Form):
    since: Moment | None
    until: Moment | None


async def export(
    engine: Engine,
    tenant: Tenant,
    sheet: Sheet,
    since: datetime | None,
    until: datetime | None,
    *,
    customer_id: str | None = None,
) -> Output:
    """From `since` up to but not including `until`. A bad request is refused here, before the first byte."""
    since, until = period(since, until, tenant)
    if (sheet == "statement") != (customer_id is not None):
        raise Invalid("customer", "is needed for a statement, and no other sheet takes one.")
    if source := _RECORDS.get(sheet):
        return Output(sheet, source.columns, records.pages(engine.db, tenant, source, since, until))
    days = _day("since", since, tenant), _day("until", until, tenant)
    scope = await open_scope(engine.db, tenant, engine.clock.now(), *days)
    if customer_id:
        return Output(sheet, ledger.StatementLine._fields, ledger.statement(scope, customer_id))
    columns, pages = REPORTS[sheet]
    return Output(sheet, columns, pages(scope))


def period(since: datetime | None, until: datetime | None, tenant: Tenant) -> tuple[datetime | None, datetime | None]:
    """The two ends of a period that someone asked for, checked and in UTC."""
    asked = parse(_Period, {"since": at_home(since, tenant), "until": at_home(until, tenant)})
    if asked.since and asked.until and asked.since >= asked.until:
        raise Invalid("since", "must be before until.")
    return asked.since, asked.until


def at_home(moment: datetime | None, tenant: Tenant) -> datetime | None:
    """A time with no offset is in the tenant's zone."""
    return moment and moment.replace(tzinfo=moment.tzinfo or ZoneInfo(tenant.time_zone))


def _day(field: str, moment: datetime | None, tenant: Tenant) -> date | None:
    if moment is None:
        return None
    zone = ZoneInfo(tenant.time_zone)
    day = moment.astimezone(zone).date()
    if moment.timestamp() != datetime.combine(day, time(), zone).timestamp():
        raise Invalid(field, f"must be a date, such as {day}, since this report counts whole days in {zone}.")
    return day
