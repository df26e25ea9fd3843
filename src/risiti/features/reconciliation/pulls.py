"""Asking a provider for all that moved in a window: every hour, and on demand."""

import asyncio
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from pydantic import Field

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.matching import SKEW
from risiti.common.fields import Form, Moment
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.features.balances import keeping
from risiti.features.reconciliation import cursors, differences, settlement_pulls, zones
from risiti.features.reconciliation.cursors import Cursor, books_start
from risiti.features.reconciliation.report import Report
from risiti.features.reconciliation.run import open_run
from risiti.infra.audit import Actor
from risiti.outbox import Job, Later, Retry
from risiti.outbox.leaps import SLACK
from risiti.rails.calls import ProviderError
from risiti.rails.listing import Lists
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

TRIES_AN_HOUR = 3
_HOUR = timedelta(hours=1)
_STEP = timedelta(hours=12)  # Of a catch-up. A crash loses one step's work at most.
_USUAL_WINDOW = timedelta(hours=48)
_LONGEST_WINDOW = timedelta(days=366)
# Leaves a day and a half to mend it before the shortest listing, of two days, forgets.
STALLED_AFTER = timedelta(hours=12)


class Window(Form):
    since: Moment | None = Field(None, description="If it is before `books_from`, money from then on is credited.")
    until: Moment | None = None


async def on_demand(engine: Engine, caller: Caller, connection_id: str, window: Window) -> Report:
    """With no `since`: the last two days, or back to the last hourly pull if that is longer ago."""
    connection = await engine.connections.get(caller.tenant, connection_id)
    rail, now = _lister(connection), engine.clock.now()
    cursor = await cursors.read(engine.db, connection)
    until = min(window.until or now, now)
    since = window.since or max(min(until - _USUAL_WINDOW, cursor.pulled_until - rail.overlap), until - _LONGEST_WINDOW)
    if since >= until:
        raise Invalid("since", "must be in the past, and before until.")
    if until - since > _LONGEST_WINDOW:
        raise Invalid("since", f"may be {_LONGEST_WINDOW.days} days before until at most. Pull a year at a time.")
    if until <= _horizon(rail, now, since):
        raise Invalid("until", f"is too long ago. {_how_far_back(connection)} Import a statement for that time.")
    await _look_for_gap(engine, connection, cursor)
    books_from = window.since and min(window.since, books_start(connection))
    try:
        return await pull(engine, caller.actor, connection, since, until, books_from, say_if_cut=bool(window.since))
    except ProviderError as error:
        raise BadGateway(
            f"{connection.rail.title} did not give its whole list: {error} What it gave is booked. Pull again."
        ) from None


async def from_then_on(engine: Engine, connection: Connection, since: datetime) -> Report:
    """Between two hourly pulls, whose cursor it leaves alone. Raises ProviderError."""
    actor = Actor(connection.tenant.id, connection.provider)
    return await pull(engine, actor, connection, since - SKEW, engine.clock.now())


async def hourly(engine: Engine, job: Job) -> None:
    """One step from the cursor. It always ends by asking to be run again."""
    now = engine.clock.now()
    if job.failures >= TRIES_AN_HOUR:
        raise Later(now + _HOUR)  # Which forgives the failures, of whatever kind, so that the timer never dies.
    connection = await engine.connections.by_id(job.lane)
    if not connection.enabled:
        raise Later(now + _HOUR)
    rail, actor = _lister(connection), Actor(job.tenant_id, connection.provider)
    cursor = await cursors.read(engine.db, connection)
    await _look_for_gap(engine, connection, cursor)
    start = min(_horizon(rail, now, cursor.pulled_until), now)
    until = min(start + _STEP, now)
    try:
        report = await pull(engine, actor, connection, start - rail.overlap - 2 * SKEW, until)
    except ProviderError as error:
        _require_same_clock(engine, now)
        if now - max(cursor.pulled_until, connection.created_at) > STALLED_AFTER:
            summary = (
                f"No pull for {connection.name} has worked since {_local(connection, cursor.pulled_until)}, so a "
                "payment whose callback was lost is not being found. Run a pull by hand to see the provider's answer."
            )
            since = str(int(cursor.pulled_until.timestamp()))
            await differences.alert(engine, actor, "reconciliation_gap", _stall(connection), summary, key=since)
        raise Retry(str(error)) from None
    _require_same_clock(engine, now)
    subject = _stall(connection)
    await engine.books.change(actor, LoadPlan(locks={subject}), lambda unit: unit.close_reviews(subject, "pulled"))
    cursor = cursor.after(until, wrongly_empty=_is_wrongly_empty(report), has_rows=report.rows > 0)
    await cursors.write(engine.db, cursor)
    raise Later(now if cursor.pulled_until < now else now + _HOUR)


def _require_same_clock(engine: Engine, began_at: datetime) -> None:
    """A long pull can outlast the repair of a clock that was ahead. Then it must leave no date of its own behind."""
    if (now := engine.clock.now()) < began_at - SLACK:
        raise Later(now)


async def pull(
    engine: Engine,
    actor: Actor,
    connection: Connection,
    since: datetime,
    until: datetime,
    books_from: datetime | None = None,
    *,
    say_if_cut: bool = False,
) -> Report:
    rail, now = _lister(connection), engine.clock.now()
    start = _horizon(rail, now, since)
    async with open_run(engine, actor, connection, "pull", books_from=books_from) as run:
        report = run.report
        if say_if_cut and start > since:
            report.notes.append(f"{_how_far_back(connection)} Import a statement for the time before.")
        turn = partial(wait_turn, engine, connection)
        async for notices in zones.resolved(engine.db, connection, rail.listing(start, until, turn)):
            await run.record(notices)
        past_end = until if until < now - SKEW else None
        if failure := await settlement_pulls.pull(engine, actor, connection, start, past_end, books_from, turn):
            report.notes.append(f"{connection.rail.title} could not be asked about settlements. {failure}")
        await keeping.correct_opening(engine.books, connection.tenant.id, connection.id)
        # A row can appear late. The next pull's overlap judges the receipts that are too fresh for this one.
        judged_until = min(until, min(now, engine.clock.now()) - rail.overlap / 2)
        if report.rows == 0:
            report.missing = await run.sightings.unseen(start, judged_until, ("in",))
            if _is_wrongly_empty(report):
                remedy = "Its answer was empty. Check the connection, and register it again."
                await differences.ask_about_omission(engine, actor, connection, report.missing, remedy)
        elif rail.lists_everything:
            await run.look_for_missing(start, judged_until)
        else:
            report.notes.append(f"{connection.rail.title} does not list everything, so nothing is counted as missing.")
        return await run.finish(start, until)


def _is_wrongly_empty(report: Report) -> bool:
    return report.rows == 0 and report.missing.count > 0


async def wait_turn(engine: Engine, connection: Connection) -> None:
    while pause := await engine.breakers.take_turn(connection):
        await asyncio.sleep(pause.total_seconds())


async def _look_for_gap(engine: Engine, connection: Connection, cursor: Cursor) -> None:
    """Time that the books answer for, that no pull has covered, and that the provider can no longer list."""
    start = max(cursor.pulled_until, books_start(connection))
    if start < _horizon(_lister(connection), engine.clock.now(), start):
        summary = (
            f"Pulls for {connection.name} have a gap that starts at {_local(connection, start)}. "
            f"{_how_far_back(connection)} Import a statement from then on, and dismiss this."
        )
        subject = f"{connection.id}:gap:{start.timestamp():.0f}"
        await differences.alert(engine, Actor.engine(connection.tenant.id), "reconciliation_gap", subject, summary)


def _lister(connection: Connection) -> Lists:
    if not isinstance(connection.rail, Lists):
        remedy = "Import a statement."
        if connection.rail.passes_money_on:
            remedy = "Its payments land in another account, so import that account's statement to its own connection."
        raise Conflict(f"{connection.rail.title} has no listing to pull. {remedy}", code="not-supported")
    return connection.rail


def _horizon(rail: Lists, now: datetime, wanted: datetime) -> datetime:
    """The wanted time, or the oldest that the provider will still list when our request gets there."""
    return max(wanted, now - rail.lists_back + SKEW) if rail.lists_back else wanted


def _how_far_back(connection: Connection) -> str:
    hours = (_lister(connection).lists_back or timedelta()) / _HOUR
    return f"{connection.rail.title} lists only the last {hours:.0f} hours."


def _stall(connection: Connection) -> str:
    return f"{connection.id}:stalled"


def _local(connection: Connection, moment: datetime) -> str:
    return f"{moment.astimezone(ZoneInfo(connection.tenant.time_zone)):%Y-%m-%d %H:%M %Z}"
