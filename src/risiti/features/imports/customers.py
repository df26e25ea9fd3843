"""Importing customers with their opening balances and subscriptions. Nothing is saved unless every line is right."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field

from risiti.books.model import Customer
from risiti.books.rules import customer_rules
from risiti.books.rules.accounts import OPENING
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE, Books
from risiti.common import countries
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.access import following
from risiti.features.imports import accounts, lines, passwords
from risiti.features.imports.accounts import Account
from risiti.features.imports.lines import MAX_ERRORS, FileOptions, Line, LineError, Reading
from risiti.features.imports.results import Imported, Outcome, Step
from risiti.features.imports.subscriptions import Subscribing, Wanted, holders_of_logins, login_taken
from risiti.features.subscriptions import cutoffs, plans, quiet, store, subscriptions
from risiti.features.subscriptions.model import Plan, Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.subscriptions import SubscriptionChange, free_login
from risiti.features.subscriptions.timers import wake_all
from risiti.infra.db import Row, Sql
from risiti.infra.spreadsheets import BadFile
from risiti.tenants.keys import Caller

__all__ = ["Imported", "OnSaved", "Options", "load", "run"]

OnSaved = Callable[[Sql, Sequence[tuple[Line, Subscription]]], Awaitable[None]]
"""Gets each batch's new subscriptions, in the transaction that saves them."""

_KNOWN = f"""
    SELECT customers.*, opening.*,
        (SELECT json_agg(theirs ORDER BY id) FROM (
            SELECT id, login, plan_id, enabled, status, paid_until FROM subscriptions
            WHERE tenant_id = $1 AND customer_id = customers.id OFFSET 0) AS theirs) AS subscriptions,
        (SELECT json_object_agg(currency, balance_minor) FROM credit_of($1, customers.id)) AS credit
    FROM unnest($2::text[]) AS wanted(key),
    LATERAL (SELECT id, account_key, name, phone, email, metadata FROM customers
             WHERE tenant_id = $1 AND account_key = wanted.key OFFSET 0) AS customers
    LEFT JOIN LATERAL (
        SELECT CASE debit WHEN '{OPENING}' THEN amount_minor ELSE -amount_minor END AS minor, currency
        FROM entries WHERE tenant_id = $1 AND cause_id = customers.id
          AND (debit = '{OPENING}' OR credit = '{OPENING}') OFFSET 0) AS opening ON true"""


class Options(FileOptions):
    dry_run: bool = Field(False, description="Say what would happen, and save nothing.")
    update: bool = Field(
        False,
        description="Replace the details and passwords of customers who exist, and add missing logins.",
    )
    quiet: bool | None = Field(
        None,
        description="True: the new subscribers get no texts until you switch over. False: they get them from now on. "
        "Unset: they get none until you switch over or a connection takes payments.",
    )


@dataclass(frozen=True, slots=True)
class _Import:
    books: Books
    caller: Caller
    options: Options
    subscribing: Subscribing
    writes_logins: bool
    on_saved: OnSaved | None


async def run(engine: Engine, caller: Caller, data: bytes, options: Options) -> Imported:
    tenant = caller.tenant
    currency = options.currency or countries.currency_of(tenant.country)
    if currency is None:
        raise Invalid("currency", f"is needed for a tenant in {tenant.country}.")
    place = lines.Place(tenant.country, currency, ZoneInfo(tenant.time_zone), engine.clock.now())
    return await load(engine, caller, await asyncio.to_thread(lines.read, data, place, options), options)


async def load(
    engine: Engine,
    caller: Caller,
    reading: Reading,
    options: Options,
    *,
    new_plans: Sequence[Plan] = (),
    lines_are_new: bool = False,
    writes_logins: bool = True,
    on_saved: OnSaved | None = None,
) -> Imported:
    """Imports lines from any source, a batch at a time, so an import that is cut short is finished by running it again.

    `new_plans` are not saved yet, and are for a dry run. With `lines_are_new`, the caller knows that no subscription
    stands for any line. Without `writes_logins`, the caller writes them to the network itself.
    """
    db, tenant_id = engine.db, caller.tenant.id
    now = engine.clock.now()
    is_quiet = not await quiet.can_take_money(db, tenant_id, now) if options.quiet is None else options.quiet
    on_offer = [*await plans.every_on_offer(db, tenant_id), *new_plans]
    subscribing = Subscribing(caller, on_offer, is_quiet=is_quiet, lines_are_new=lines_are_new)
    this = _Import(engine.books, caller, options, subscribing, writes_logins, on_saved)
    reading = Reading(reading.columns, reading.unread_columns, reading.lines, [*reading.errors], [*reading.notes])
    every = await asyncio.to_thread(accounts.gather, reading)

    report = partial(Imported, columns=reading.columns, unread_columns=reading.unread_columns, notes=[])
    preview, with_logins, without_login = report(dry_run=True), list[Line](), 0
    for batch in _batches(every):
        for step in await _steps(this, batch, db):
            reading.errors += step.errors
            if not step.errors:
                preview.count(step)
                with_logins += _lines_with_their_logins(step, reading)
                without_login += sum(not it.line.login and it.line.status != "cancelled" for it in step.wanted)
    if without_login and await _expects_logins(db, tenant_id, reading):
        advice = "Say which column holds the login. If you have imported them already, update."
        reading.notes.insert(
            0, f"New subscriptions with no login, which nothing cuts off or restores: {without_login:,}. {advice}"
        )
    with_passwords = await passwords.to_set(engine, tenant_id, reading, with_logins, options.update)
    foreseen = {"notes": reading.notes, "passwords": len(with_passwords), "quiet": is_quiet and preview.subscribed > 0}
    preview.errors = sorted(reading.errors, key=lambda error: error.line)[:MAX_ERRORS]
    if options.dry_run:
        return preview.model_copy(update=foreseen)
    _refuse(preview.errors, "Nothing was imported.")

    if preview.subscribed or preview.logins_added:
        async with db.transaction() as tx:
            await store.follow_credit(tx, tenant_id, engine.clock.now())
            if preview.cut_off:
                reason = f"An import brought {preview.cut_off} expired logins."
                await cutoffs.pause(tx, caller.actor, reason, engine.clock.now())

    done = report(dry_run=False).model_copy(update=foreseen)
    for batch in _batches(every):
        for step in await db.atomically(partial(_save, this, batch)):
            done.count(step)
            for line in step.gaining_logins:
                id, change = step.already_made[line.number]["id"], SubscriptionChange(login=line.login)
                await subscriptions.change(engine, caller.actor, id, change)
    if homeless := await passwords.set_all(engine, caller, with_passwords):
        done.passwords -= len(homeless)
        done.notes.insert(0, f"Say which router these are on, as you set their passwords: {', '.join(homeless)}.")
    return done


async def _expects_logins(db: Sql, tenant_id: str, reading: Reading) -> bool:
    """A gym's subscriptions have none, and that is no news to it."""
    headings = " ".join([*reading.columns.values(), *reading.unread_columns]).lower()
    return "login" in headings or bool(await following.kind_in_use(db, tenant_id))


def _batches(every: Sequence[Account]) -> Iterator[Sequence[Account]]:
    return (every[start : start + BATCH_SIZE] for start in range(0, len(every), BATCH_SIZE))


def _refuse(errors: Sequence[LineError], consequence: str) -> None:
    if errors:
        more = f" A dry run lists {len(errors) - 1} more." if len(errors) > 1 else ""
        raise BadFile(f"{errors[0].detail}{more} {consequence}", errors=errors)


def _lines_with_their_logins(step: Step, reading: Reading) -> Iterator[Line]:
    """Those whose login a running subscription of this customer has, or will have. Any other is noted."""
    for line in (each for each in step.account.lines if each.login and each.status != "cancelled"):
        made = step.already_made.get(line.number)
        if made is None or line in step.gaining_logins or (made["enabled"] and made["login"] == line.login):
            yield line
        elif made["enabled"] and not made["login"]:
            reading.note(f"Line {line.number}: {line.account_number} has no login. Updating adds {line.login}.")
        else:
            which = "a subscription with another login" if made["enabled"] else "a cancelled subscription"
            reading.note(f"Line {line.number}: {line.account_number} has {which}, so {line.login} was not added.")


def _details(line: Line) -> dict[str, Any]:
    return {"name": line.name, "phone": line.phone, "email": line.email, "metadata": line.metadata}


def _given(line: Line) -> dict[str, Any]:
    """A blank cell erases nothing."""
    return {name: value for name, value in _details(line).items() if value}


def _lines_of(batch: Sequence[Account]) -> list[Line]:
    return [line for account in batch for line in account.lines]


async def _steps(this: _Import, batch: Sequence[Account], db: Sql) -> list[Step]:
    tenant_id, now = this.caller.tenant.id, this.books.clock.now()
    rows = await db.fetch(_KNOWN, tenant_id, [account.details.account_key for account in batch])
    known, holders = {row["account_key"]: row for row in rows}, await holders_of_logins(db, tenant_id, _lines_of(batch))
    steps = []
    for account in batch:
        details, row = account.details, known.get(account.details.account_key)
        steps.append(step := _customer_step(account, row, this.options.update))
        existing = (row and row["subscriptions"]) or []
        step.has_subscription = any(each["enabled"] for each in existing)
        step.already_made = this.subscribing.already_made(account.lines, existing)
        for line in (each for each in account.lines if each.plan and each.number not in step.already_made):
            found = this.subscribing.wanted_by(line, holders)
            if isinstance(found, Wanted):
                step.wanted.append(found)
            else:
                step.errors.append(found)
        if this.options.update:
            _add_missing_logins(step, holders)
        if step.wanted:
            credit: Counter[str] = Counter(row["credit"] if row else None)
            for amount in filter(None, (step.opening, details.credit_change)):
                credit[amount.currency] += amount.minor
            step.has_credit = any(credit.values()) or details.credit_change is not None
            is_reachable = details.phone or details.email or (row and (row["phone"] or row["email"]))
            step.forecasts = this.subscribing.forecast(now, step.wanted, credit, bool(is_reachable))
    return steps


def _add_missing_logins(step: Step, holders: Mapping[str, bool]) -> None:
    for line in step.account.lines:
        made = step.already_made.get(line.number)
        if line.login and line.status != "cancelled" and made and made["enabled"] and not made["login"]:
            if holders.get(line.login):
                step.errors.append(login_taken(line))
            else:
                step.gaining_logins.append(line)


def _customer_step(account: Account, row: Row | None, update: bool) -> Step:
    line = account.details
    opening = line.opening if line.opening and line.opening.minor else None
    if row is None:
        return Step(account, "created", None, opening)
    same = all(row[name] == value for name, value in _given(line).items())
    outcome: Outcome = "unchanged" if same else "updated" if update else "kept"
    if row["minor"] is None:
        return Step(account, outcome, row["id"], opening)
    posted, errors = Money(row["minor"], row["currency"]), []
    if line.opening not in (None, posted):
        detail = f"{line.account_number} opened with {posted}, not {line.opening}, and a customer opens only once."
        errors.append(LineError(line.number, f"Line {line.number}: {detail} Leave the balance blank."))
    return Step(account, outcome, row["id"], None, errors)


async def _save(this: _Import, batch: Sequence[Account], tx: Sql) -> list[Step]:
    await _free_logins(this, batch, tx)
    plan = customer_rules.plan_for(account.details.account_number for account in batch)
    async with this.books.open(tx, this.caller.actor, plan) as unit:
        steps = await _steps(this, batch, tx)
        errors = [error for step in steps for error in step.errors]
        _refuse(errors, "Another import ran meanwhile, and this one stopped there.")
        subscribers, made = [], list[tuple[Line, Subscription]]()
        for step in steps:
            customer = _apply(unit, step)
            if step.wanted:
                subscribers.append(subscriber := this.subscribing.open(unit, customer.id, step.wanted))
                made += zip((each.line for each in step.wanted), subscriber.subscriptions.values(), strict=True)
                _set_going(this, step, subscriber)
    await store.save_subscribers(tx, subscribers)
    if this.subscribing.is_quiet:
        ids = [each.customer_id for each in subscribers]
        await quiet.begin(tx, unit.tenant_id, ids, unit.now, waits_for_owner=bool(this.options.quiet))
    # An opening balance is no receipt, so nothing else would tell a subscription that was there before.
    if credited := [step.customer_id for step in steps if step.customer_id and step.opening and not step.wanted]:
        await wake_all(tx, unit.tenant_id, unit.now, "customer_id = ANY ($2)", credited)
    if this.on_saved:
        await this.on_saved(tx, made)
    return steps


def _set_going(this: _Import, step: Step, subscriber: Subscriber) -> None:
    """A job does the rest, as it does for any other subscription."""
    for subscription in subscriber.subscriptions.values():
        if not this.writes_logins:
            subscriber.track(subscription)  # As if it had been read so, which leaves no change of access to announce.
        if this.writes_logins or step.has_credit:
            subscriber.wake(subscription, subscriber.unit.now)
    if not (this.writes_logins or step.has_credit):
        subscriber.set_timers()
    subscriber.publish()


async def _free_logins(this: _Import, batch: Sequence[Account], tx: Sql) -> None:
    holders = await holders_of_logins(tx, this.caller.tenant.id, _lines_of(batch))
    if of_cancelled := {login for login, is_kept in holders.items() if not is_kept}:
        for step in await _steps(this, batch, tx):
            for login in sorted(of_cancelled & {wanted.line.login for wanted in step.wanted}):
                await free_login(tx, this.books, this.caller.actor, login)


def _apply(unit: UnitOfWork, step: Step) -> Customer:
    line = step.account.details
    if step.customer_id is None:
        customer = customer_rules.add_customer(unit, line.account_number, "imported", **_details(line))
    else:
        customer = unit.get(Customer, step.customer_id)
    if step.outcome == "updated":
        customer_rules.change_customer(unit, customer, "imported", **_given(line))
    if step.opening:
        customer_rules.post_opening_balance(unit, customer, step.opening)
    return customer
