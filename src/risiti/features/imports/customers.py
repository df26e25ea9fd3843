"""Importing customers with their opening balances and subscriptions. Nothing is saved unless every line is right."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from risiti.books.model import Customer
from risiti.books.rules import customer_rules
from risiti.books.rules.accounts import OPENING
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE, Books
from risiti.common import countries
from risiti.common.fields import CurrencyCode, Form, View
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.features.imports import lines
from risiti.features.imports.lines import MAX_ERRORS, Line, LineError
from risiti.features.imports.subscriptions import Forecast, Subscribing, taken_logins
from risiti.features.subscriptions import cutoffs, plans, store
from risiti.features.subscriptions.model import Plan
from risiti.features.subscriptions.timers import wake_all
from risiti.infra.db import Row, Sql
from risiti.infra.spreadsheets import BadFile
from risiti.tenants.keys import Caller

_PREVIEW_LINES = 20

Outcome = Literal["created", "updated", "unchanged", "kept"]


class Options(Form):
    dry_run: bool = Field(False, description="Say what would happen, and save nothing.")
    update: bool = Field(False, description="Replace the name, phone and email of customers who exist already.")
    currency: CurrencyCode | None = Field(None, description="For lines that name none. Unset: the tenant's country's.")


class PreviewLine(View):
    line: int
    outcome: Outcome
    account_number: str
    name: str
    phone: str | None
    email: str | None
    opening_minor: int | None
    currency: str | None
    plan: str | None
    paid_until: datetime | None
    login: str | None
    subscribed: bool = Field(description="It makes a subscription. A customer who has one keeps it as it is.")
    spent_minor: int = Field(description="The credit that buys time at once, in `spent_currency`.")
    spent_currency: str | None
    renewed_until: datetime | None = Field(description="The end, once that credit is spent.")


class Imported(View):
    dry_run: bool
    columns: dict[str, str] = Field(description="The heading under which each field was read.")
    unread_columns: list[str] = Field(description="The file's other columns. Nothing in them is imported.")
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    kept: int = Field(0, description="Customers whose details differ from the file's, and stay without `update`.")
    credit_minor: dict[str, int] = Field({}, description="Opening credit that this import gives, by currency.")
    owed_minor: dict[str, int] = Field({}, description="Opening debts that this import records, by currency.")
    subscribed: int = Field(0, description="New subscriptions. A customer who has one keeps it as it is.")
    cut_off: int = Field(0, description="Of those, expired logins, which go once the tenant confirms cut-offs.")
    renewed: int = Field(0, description="Of those, how many have the credit to buy a period at once.")
    spent_minor: dict[str, int] = Field({}, description="The credit that those spend at once, by currency.")
    plans: dict[str, int] = Field({}, description="New subscriptions, by the name of their plan.")
    credited_subscribers: int = Field(
        0, description="Customers with a subscription already, whose opening credit may buy time too."
    )
    texted: int = Field(0, description="Of the new subscriptions, how many get a reminder at once.")
    preview: list[PreviewLine] = Field([], description=f"The first {_PREVIEW_LINES} lines, as they were read.")
    notes: list[str] = Field(description=f"The first {MAX_ERRORS} cells of which only a part was kept.")
    errors: list[LineError] = Field([], description=f"The first {MAX_ERRORS}.")

    def count(self, step: "_Step") -> None:
        setattr(self, step.outcome, getattr(self, step.outcome) + 1)
        if opening := step.opening:
            sums = self.credit_minor if opening.minor > 0 else self.owed_minor
            sums[opening.currency] = sums.get(opening.currency, 0) + abs(opening.minor)
            self.credited_subscribers += step.has_subscription and opening.minor > 0
        forecast = step.forecast
        spent = forecast.spent if forecast and forecast.spent.minor else None
        if spent:
            self.renewed += 1
            self.spent_minor[spent.currency] = self.spent_minor.get(spent.currency, 0) + spent.minor
        if forecast and step.plan:
            self.subscribed += 1
            self.plans[step.plan.name] = self.plans.get(step.plan.name, 0) + 1
            self.cut_off += forecast.cut_off
            self.texted += forecast.texted
        if len(self.preview) < _PREVIEW_LINES:
            line = step.line
            self.preview.append(
                PreviewLine(
                    line=line.number,
                    outcome=step.outcome,
                    account_number=line.account_number,
                    **_details(line),
                    opening_minor=line.opening and line.opening.minor,
                    currency=line.opening and line.opening.currency,
                    plan=line.plan,
                    paid_until=line.paid_until,
                    login=line.login,
                    subscribed=forecast is not None,
                    spent_minor=spent.minor if spent else 0,
                    spent_currency=spent.currency if spent else None,
                    renewed_until=forecast.paid_until if forecast and spent else None,
                )
            )


@dataclass(frozen=True, slots=True)
class _Step:
    """What one line asks of the books as they stand."""

    line: Line
    outcome: Outcome
    customer_id: str | None
    opening: Money | None
    """Still to be posted."""
    error: LineError | None = None
    plan: Plan | None = None
    """Still to be subscribed to."""
    forecast: Forecast | None = None
    has_subscription: bool = False


@dataclass(frozen=True, slots=True)
class _Import:
    books: Books
    caller: Caller
    options: Options
    subscribing: Subscribing


async def run(books: Books, caller: Caller, data: bytes, options: Options) -> Imported:
    """It saves a batch at a time, so an import that is cut short is finished by sending the file again."""
    tenant = caller.tenant
    currency = options.currency or countries.currency_of(tenant.country)
    if currency is None:
        raise Invalid("currency", f"is needed for a tenant in {tenant.country}.")
    reading = await asyncio.to_thread(lines.read, data, tenant.country, currency, ZoneInfo(tenant.time_zone))
    this = _Import(books, caller, options, Subscribing(caller, await plans.every_on_offer(books.db, tenant.id)))

    report = partial(Imported, columns=reading.columns, unread_columns=reading.unread_columns, notes=reading.notes)
    preview, errors = report(dry_run=True), reading.errors
    for batch in _batches(reading.lines):
        for step in await _steps(this, batch, books.db):
            if step.error:
                errors.append(step.error)
            else:
                preview.count(step)
    preview.errors = sorted(errors, key=lambda error: error.line)[:MAX_ERRORS]
    if options.dry_run:
        return preview
    _refuse(preview.errors, "Nothing was imported.")

    if preview.subscribed:
        async with books.db.transaction() as tx:
            await store.follow_credit(tx, tenant.id, books.clock.now())
            if preview.cut_off:
                reason = f"An import brought {preview.cut_off} expired logins."
                await cutoffs.pause(tx, caller.actor, reason, books.clock.now())

    done = report(dry_run=False)
    for batch in _batches(reading.lines):
        for step in await books.db.atomically(partial(_save, this, batch)):
            done.count(step)
    return done


def _batches(every: Sequence[Line]) -> Iterator[Sequence[Line]]:
    return (every[start : start + BATCH_SIZE] for start in range(0, len(every), BATCH_SIZE))


def _refuse(errors: Sequence[LineError], consequence: str) -> None:
    if errors:
        more = f" A dry run lists {len(errors) - 1} more." if len(errors) > 1 else ""
        raise BadFile(f"{errors[0].detail}{more} {consequence}", errors=errors)


def _details(line: Line) -> dict[str, str | None]:
    return {"name": line.name, "phone": line.phone, "email": line.email}


def _given(line: Line) -> dict[str, str]:
    """A blank cell erases nothing."""
    return {name: value for name, value in _details(line).items() if value}


async def _steps(this: _Import, batch: Sequence[Line], db: Sql) -> list[_Step]:
    tenant_id, now = this.caller.tenant.id, this.books.clock.now()
    rows = await db.fetch(
        f"""SELECT customers.*, opening.*,
                EXISTS (SELECT FROM subscriptions
                        WHERE tenant_id = $1 AND customer_id = customers.id OFFSET 0) AS subscribed,
                (SELECT json_object_agg(currency, balance_minor) FROM credit_of($1, customers.id)) AS credit
            FROM unnest($2::text[]) AS wanted(key),
            LATERAL (SELECT id, account_key, name, phone, email FROM customers
                     WHERE tenant_id = $1 AND account_key = wanted.key OFFSET 0) AS customers
            LEFT JOIN LATERAL (
                SELECT CASE debit WHEN '{OPENING}' THEN amount_minor ELSE -amount_minor END AS minor, currency
                FROM entries WHERE tenant_id = $1 AND cause_id = customers.id
                  AND (debit = '{OPENING}' OR credit = '{OPENING}') OFFSET 0) AS opening ON true""",
        *(tenant_id, [line.account_key for line in batch]),
    )
    known, taken = {row["account_key"]: row for row in rows}, await taken_logins(db, tenant_id, batch)

    def with_subscription(line: Line, row: Row | None) -> _Step:
        found, plan = step(line, row), this.subscribing.plan_for(line, row, line.login in taken)
        if isinstance(plan, Plan):
            return replace(found, plan=plan, forecast=this.subscribing.forecast(now, line, plan, row, found.opening))
        return replace(found, error=found.error or plan, has_subscription=bool(row and row["subscribed"]))

    def step(line: Line, row: Row | None) -> _Step:
        opening = line.opening if line.opening and line.opening.minor else None
        if row is None:
            return _Step(line, "created", None, opening)
        same = all(row[name] == value for name, value in _given(line).items())
        outcome: Outcome = "unchanged" if same else "updated" if this.options.update else "kept"
        if row["minor"] is None:
            return _Step(line, outcome, row["id"], opening)
        posted, error = Money(row["minor"], row["currency"]), None
        if line.opening not in (None, posted):
            detail = f"{line.account_number} opened with {posted}, not {line.opening}, and a customer opens only once."
            error = LineError(line.number, f"Line {line.number}: {detail} Leave the balance blank.")
        return _Step(line, outcome, row["id"], None, error)

    return [with_subscription(line, known.get(line.account_key)) for line in batch]


async def _save(this: _Import, batch: Sequence[Line], tx: Sql) -> list[_Step]:
    plan = customer_rules.plan_for(line.account_number for line in batch)
    async with this.books.open(tx, this.caller.actor, plan) as unit:
        steps = await _steps(this, batch, tx)
        errors = [step.error for step in steps if step.error]
        _refuse(errors, "Another import ran meanwhile, and this one stopped there.")
        subscribers = []
        for step in steps:
            customer = _apply(unit, step)
            if step.plan:
                subscribers.append(this.subscribing.open(unit, customer.id, step.line, step.plan))
                subscribers[-1].publish()
    await store.save_subscribers(tx, subscribers)
    # An opening balance is no receipt, so nothing else would tell a subscription that was there before.
    if credited := [step.customer_id for step in steps if step.customer_id and step.opening and not step.plan]:
        await wake_all(tx, unit.tenant_id, unit.now, "customer_id = ANY ($2)", credited)
    return steps


def _apply(unit: UnitOfWork, step: _Step) -> Customer:
    line = step.line
    if step.customer_id is None:
        customer = customer_rules.add_customer(unit, line.account_number, "imported", **_details(line))
    else:
        customer = unit.get(Customer, step.customer_id)
    if step.outcome == "updated":
        customer_rules.change_customer(unit, customer, "imported", **_given(line))
    if step.opening:
        customer_rules.post_opening_balance(unit, customer, step.opening)
    return customer
