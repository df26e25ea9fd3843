"""One import: read the whole file, then book it, oldest first."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time, timedelta
from functools import partial
from itertools import groupby

from pydantic import Field

from risiti.books.service import BATCH_SIZE
from risiti.common.fields import Form, Id, Moment, Name, Note
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.balances import keeping
from risiti.features.reconciliation.cursors import books_start
from risiti.features.reconciliation.report import Report
from risiti.features.reconciliation.run import Run, open_run
from risiti.features.reconciliation.statements import mapped, mappings, notices, row_keys
from risiti.rails.keys import is_provider_wide
from risiti.rails.statements.formats import ReadsStatements
from risiti.rails.statements.lines import Line, Lines
from risiti.rails.statements.statement import Statement
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

Progress = Callable[[int, int], None]
"""Told how many rows are done, and of how many."""

# A payment, then its fee, then its reversal.
_TURN = {"fee": 1, "reversal": 2}
_SAME_POSTING = timedelta(days=4)  # One file may give its value date, and another its date before a long weekend.
_REUSED = "An earlier statement gave that id to a payment of another day. If this one is new, record it by hand."
_UNDATED = (
    "The file does not say when it was exported, so it is taken to end with its last row. "
    "To have it cover more of its period, say when it was exported."
)


class StatementImport(Form):
    connection: Id
    dry_run: bool = Field(False, description="Report what would happen, and change nothing.")
    since: Moment | None = Field(None, description="Stands in for the connection's `books_from`.")
    exported_at: Moment | None = Field(None, description="When the file was exported, if it does not say.")
    mapping: Name | None = Field(None, description="A mapping's id or name. An M-Pesa portal statement needs none.")
    filename: Note | None = Field(None, description="The portal names the shortcode in it, which is then checked.")


async def import_statement(
    engine: Engine, caller: Caller, form: StatementImport, data: bytes, progress: Progress | None = None
) -> Report:
    if form.exported_at and form.exported_at > engine.clock.now():
        raise Invalid("exported_at", "lies in the future.")
    connection = await engine.connections.get(caller.tenant, form.connection)
    statement = await asyncio.to_thread(await _reader(engine, connection, form), data)
    in_families = await asyncio.to_thread(_in_families, statement.lines)
    async with open_run(engine, caller.actor, connection, "file", books_from=form.since, dry_run=form.dry_run) as run:
        start = form.since or books_start(connection)
        for done, batch in _batches(in_families):
            lines = await _without_reused_ids(engine, connection, batch)
            await _record(run, statement, [await _clarified(engine, connection, start, line) for line in lines])
            if progress:
                progress(done, len(in_families))
        if not form.dry_run:
            await keeping.correct_opening(engine.books, connection.tenant.id, connection.id)
        if statement.since and statement.until and statement.complete:
            await run.look_for_missing(statement.since, statement.until, statement.complete)
        run.report.notes += statement.notes
        run.report.unread_columns = statement.unread_columns
        if run.report.earlier.count:
            run.report.notes.append("Money from before the books start is credited only if the import asks for it.")
        run.report.money_in_only = statement.money_in_only
        until = _covered_until(statement, form.exported_at, engine.clock.now(), run.report.notes)
        return await run.finish(statement.since, until, statement.balances)


def _covered_until(
    statement: Statement, exported_at: datetime | None, now: datetime, notes: list[str]
) -> datetime | None:
    """After a restore, payouts are sent on the strength of this, so a statement of money out must leave no doubt."""
    if statement.last is None:
        return statement.until
    end = statement.last.end
    # A period that ends with a day is often asked for during that day. One that ends at a chosen time is not.
    ended_by_choice = end <= now and time.min not in (statement.last.start.time(), end.time())
    if exported_at or ended_by_choice or statement.money_in_only:
        return min(end, exported_at or now)
    notes.append(_UNDATED)
    return statement.until


async def _reader(engine: Engine, connection: Connection, form: StatementImport) -> Callable[[bytes], Statement]:
    if form.mapping:
        rules = await mappings.to_use(engine.db, connection.tenant.id, form.mapping)
        return partial(mapped.read, rules=rules, connection=connection)
    if isinstance(connection.rail, ReadsStatements):
        return partial(connection.rail.read_statement, filename=form.filename)
    raise Invalid("mapping", f"is needed for a {connection.rail.title} export. Save one with POST /v1/mappings.")


def _family(line: Line) -> str:
    """The same for a payment, its fee and its reversal."""
    return (line.reverses or line.keys or (line.number,))[0]


def _in_families(lines: Lines) -> Lines:
    """The family with the oldest row comes first."""
    places: dict[str, int] = {}
    oldest_first = lines.sorted(lambda line: line.when.start)
    return oldest_first.sorted(lambda line: places.setdefault(_family(line), len(places)))


def _batches(in_families: Lines) -> Iterator[tuple[int, list[Line]]]:
    """Each comes with the count of rows up to its end.

    A family shares a batch, so that a dry run, which forgets each batch, is true.
    """
    done, batch = 0, list[Line]()
    for _, members in groupby(in_families, _family):
        family = sorted(members, key=lambda line: _TURN.get(line.kind, 0))
        if len(batch) + len(family) > BATCH_SIZE and batch:
            yield done, batch
            batch = []
        batch += _with_one_fee(family)
        done += len(family)
    if batch:
        yield done, batch


def _with_one_fee(family: Sequence[Line]) -> Iterator[Line]:
    """A receipt has one fee, and a charge and the tax on it can be a row each."""
    if own := next((line for line in family if line.kind in ("settlement", "top_up")), None):
        # It has no receipt for a fee's row to find, so it carries its charges itself.
        yield own._replace(fee_minor=-sum(line.signed_minor for line in family if line.kind == "fee"))
        family = [line for line in family if line is not own and line.kind != "fee"]
    for kind, lines in groupby(family, lambda line: line.kind):
        if kind == "fee":
            fees = list(lines)
            yield min(fees, key=lambda fee: fee.details)._replace(signed_minor=sum(fee.signed_minor for fee in fees))
        else:
            yield from lines


async def _without_reused_ids(engine: Engine, connection: Connection, batch: Sequence[Line]) -> Sequence[Line]:
    """A row whose id an earlier file gave to a payment of another day goes to a person."""
    if not connection.rail.export_format.may_reuse_ids:
        return batch
    rows = await engine.db.fetch(
        """SELECT key, occurred_at FROM receipt_keys JOIN receipts ON (receipts.tenant_id, id) = ($1, receipt_id)
           WHERE receipt_keys.tenant_id = $1 AND key = ANY ($2) AND route = 'file'""",
        connection.tenant.id,
        [line.keys[0] for line in batch if line.kind == "in" and not is_provider_wide(line.keys[0])],
    )
    booked_for = {row["key"]: row["occurred_at"] for row in rows}

    def checked(line: Line) -> Line:
        earlier = booked_for.get(line.keys[0]) if line.kind == "in" else None
        if earlier is None or abs(earlier - line.when.start) <= _SAME_POSTING:
            return line
        return line._replace(kind="unclear", keys=row_keys.of(line, connection.id), why=_REUSED)

    return [checked(line) for line in batch]


async def _clarified(engine: Engine, connection: Connection, books_from: datetime, line: Line) -> Line:
    """Nobody is asked about a row from before the books, or about money that another route has explained."""
    if line.kind != "unclear":
        return line
    held = await engine.db.fetch(
        """SELECT own.key, own.leg, original.key AS reverses FROM receipt_keys own
           JOIN receipts ON (receipts.tenant_id, receipts.id) = ($1, own.receipt_id) AND direction = $3
           LEFT JOIN receipt_keys original ON (original.tenant_id, original.receipt_id) = ($1, reverses_id)
               AND NOT on_clerks_word  -- Or the row would seem to confirm the payment that a clerk chose.
           WHERE own.tenant_id = $1 AND own.key = ANY ($2) AND own.leg <> 'fee' ORDER BY reverses""",
        *(connection.tenant.id, line.keys, line.direction),
    )
    reverses = tuple(dict.fromkeys(row["reverses"] for row in held if row["reverses"]))
    if held and (reverses or held[0]["leg"] != "reversal"):
        return line._replace(kind="reversal" if reverses else line.direction, keys=(held[0]["key"],), reverses=reverses)
    return line._replace(kind="aside", why="It is older than the books.") if line.when.end <= books_from else line


async def _record(run: Run, statement: Statement, batch: Sequence[Line]) -> None:
    for line in batch:
        if line.kind == "aside" and not line.may_be_own:
            run.pass_over(line.amount, line.direction, line.number or None, line.why or "", line.when.start)
    await run.record([notices.of(statement, line) for line in batch if line.kind != "aside" or line.may_be_own])
