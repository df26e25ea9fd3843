"""One run: a provider's rows go through the books' door, and the report counts what became of them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from risiti.books.received import NoticeResult, Outcome, ReceivedNotice
from risiti.books.service import BATCH_SIZE
from risiti.common.ids import new_id
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.reconciliation import differences
from risiti.features.reconciliation.report import (
    ROWS_PREVIEWED,
    ROWS_SHOWN,
    Direction,
    Heading,
    Report,
    ReportRow,
    Source,
    store,
)
from risiti.features.reconciliation.sightings import Sightings
from risiti.infra.audit import Actor
from risiti.infra.db import DatabaseDown, Sql
from risiti.rails.notice import Concern, Dispute, Failure, Leg, Movement, Notice, Unreadable
from risiti.rails.own_money import Settlement, TopUp
from risiti.rails.statements.statement import BalanceCheck
from risiti.tenants.connection import Connection

_HEADINGS: dict[Outcome, Heading] = {
    "booked": "found",
    "duplicate": "matched",
    "differs": "differs",
    "parked": "parked",
    "earlier": "earlier",
    "unreadable": "unreadable",
}


class _Rehearsed(Exception):
    """Rolls a dry run's batch back."""

    def __init__(self, results: list[NoticeResult]) -> None:
        self.results = results


class Run:
    """Call `record` for each page of rows, then `look_for_missing`, then `finish`."""

    def __init__(
        self, engine: Engine, actor: Actor, connection: Connection, report: Report, books_from: datetime | None
    ) -> None:
        self._engine = engine
        self._actor = actor
        self._connection = connection
        self._books_from = books_from
        self.report = report
        self.sightings = Sightings(engine.db, connection, report.id or new_id("rep"), report.created_at)

    async def record(self, notices: Sequence[Notice]) -> list[NoticeResult]:
        received_notices = [
            ReceivedNotice(
                notice=self._connection.rail.redacted(notice),
                actor=self._actor,
                route="listing" if self.report.source == "pull" else "file",
                connection_id=self._connection.id,
                since=self._books_from,
            )
            for notice in notices
        ]
        results = await (self._rehearse if self.report.dry_run else self._engine.books.record)(received_notices)
        listed = set()
        for notice, result in zip(notices, results, strict=True):
            self._count(notice, result)
            # A fee's verdict names the receipt that it was charged on, whose own row may still be absent.
            if result.receipt_id and not (isinstance(notice.says, Movement) and notice.says.leg == "fee"):
                listed.add(result.receipt_id)
        await self.sightings.add(listed)
        return results

    def pass_over(
        self, amount: Money | None, direction: Direction, number: str | None, note: str, at: datetime | None = None
    ) -> None:
        """Counts a row that is not for the books, such as a move between two of the provider's own accounts."""
        self.report.rows += 1
        self._note("not_income", amount, direction, at, number=number, note=note)

    async def look_for_missing(self, since: datetime, until: datetime, legs: Sequence[Leg] = ("in",)) -> None:
        """Call it only if the rows are all that moved between the two times, on those legs."""
        self.report.missing = await self.sightings.unseen(since, until, legs)
        if not self.report.dry_run:
            await differences.ask_about_missing(self._engine, self._actor, self._connection, self.report.missing)

    async def finish(
        self, since: datetime | None, until: datetime | None, balances: Sequence[BalanceCheck] = ()
    ) -> Report:
        report = self.report
        report.since, report.until, report.balances = since, until, list(balances)
        report.agrees = not (
            any(tally.count for tally in (report.differs, report.parked, report.unreadable, report.missing))
            or any(check.unexplained_minor for check in balances)
        )
        await self._name_owners()
        if not report.dry_run:
            await differences.close_found(self._engine, self._actor, self.sightings)
            await differences.ask_about_balances(self._engine, self._actor, self._connection, report)
            await store(self._engine.db, self._actor.tenant_id, report)
        return report

    async def _name_owners(self) -> None:
        items = [item for heading in _HEADINGS.values() for item in self.report.tally(heading).first]
        rows = await self._engine.db.fetch(
            "SELECT id, account_number || ' ' || name AS label FROM customers WHERE tenant_id = $1 AND id = ANY ($2)",
            *(self._actor.tenant_id, list({item.customer for item in items if item.customer})),
        )
        labels = {row["id"]: row["label"] for row in rows}
        for item in items:
            parts = labels.get(item.customer), item.order and f"order {item.order}"
            item.owner = ", ".join(filter(None, parts)) or None

    async def _rehearse(self, received_notices: Sequence[ReceivedNotice]) -> list[NoticeResult]:
        """Batch by batch, since one transaction for a whole file would hold its locks against webhooks."""

        async def attempt(tx: Sql) -> None:
            raise _Rehearsed(await self._engine.books.record_in(tx, batch))

        results = []
        for start in range(0, len(received_notices), BATCH_SIZE):
            batch = received_notices[start : start + BATCH_SIZE]
            try:
                await self._engine.db.atomically(attempt)
            except _Rehearsed as rehearsed:
                results += rehearsed.results
        return results

    def _count(self, notice: Notice, result: NoticeResult) -> None:
        self.report.rows += 1
        says, heading = notice.says, _HEADINGS.get(result.outcome, "not_income")
        receipt_id = None if self.report.dry_run and heading == "found" else result.receipt_id
        if isinstance(says, Settlement | TopUp):
            self._count_own(says, heading)
            return
        if isinstance(says, Movement) and (says.set_aside or result.is_own_money) and heading != "differs":
            own = f"It is the bank's side of a {'settlement' if says.direction == 'in' else 'top-up'}."
            note = own if result.is_own_money else says.set_aside
            self._note("not_income", says.amount, says.direction, says.occurred_at, number=says.number, note=note)
            return
        if isinstance(says, Failure) and says.returned and result.receipt_id:
            says = says.returned  # The row stands for two movements: the transfer, which was booked, and its return.
            self.report.matched.add(says.amount, "out")
        if isinstance(says, Dispute) and says.state == "open":
            says = Concern(says.key, says.summary, says.loss.amount)
        elif isinstance(says, Dispute):
            says = says.loss if says.state == "lost" else replace(says.loss, reverses_leg="reversal")
        if isinstance(says, Concern):
            heading = "matched" if result.receipt_id else "parked"
            self._note(heading, says.amount, says.direction, says.occurred_at, note=says.summary)
            return
        if not isinstance(says, Movement):
            reason = says.reason if isinstance(says, Unreadable) else None
            self._note(heading, None, "in", None, receipt=receipt_id, note=reason)
            return
        fee = says.amount if says.leg == "fee" else Money(says.fee_minor, says.amount.currency)
        if fee.minor and heading in ("found", "matched", "differs"):
            self._note("fees", fee, "out", says.occurred_at, kind="fee", number=says.number)
        if says.leg != "fee" or heading not in ("found", "matched"):
            self._note(
                *(heading, says.amount, says.direction, says.occurred_at),
                kind=says.leg,
                number=says.number,
                receipt=receipt_id,
                account_reference=says.account_reference,
                customer=result.customer_id,
                order=result.order_reference,
            )

    def _count_own(self, own: Settlement | TopUp, heading: Heading) -> None:
        is_top_up = isinstance(own, TopUp)
        if heading in ("found", "matched", "not_income"):
            heading = "not_income"
            if own.fee_minor:
                fee = Money(own.fee_minor, own.amount.currency)
                self._note("fees", fee, "out", own.occurred_at, kind="fee", number=own.number)
        note = "It is a top-up." if is_top_up else "It is a settlement."
        self._note(heading, own.amount, "in" if is_top_up else "out", own.occurred_at, number=own.number, note=note)

    def _note(
        self, heading: Heading, amount: Money | None, direction: Direction, at: datetime | None, **facts: Any
    ) -> None:
        tally = self.report.tally(heading)
        tally.add(amount, direction)
        shown = ROWS_PREVIEWED if self.report.dry_run and heading in ("found", "parked") else ROWS_SHOWN
        if heading != "matched" and len(tally.first) < shown:
            minor, currency = (amount.minor, amount.currency) if amount else (None, None)
            date = at and at.astimezone(ZoneInfo(self._connection.tenant.time_zone)).date()
            way = direction if amount else None
            tally.first.append(ReportRow(direction=way, amount_minor=minor, currency=currency, date=date, **facts))


@asynccontextmanager
async def open_run(
    engine: Engine,
    actor: Actor,
    connection: Connection,
    source: Source,
    *,
    books_from: datetime | None = None,
    dry_run: bool = False,
) -> AsyncIterator[Run]:
    """`books_from` stands in for the connection's own. A run that raises keeps what it booked, and has no report."""
    id, now = None if dry_run else new_id("rep"), engine.clock.now()
    report = Report(id=id, connection=connection.id, source=source, dry_run=dry_run, created_at=now)
    run = Run(engine, actor, connection, report, books_from)
    try:
        yield run
    finally:
        with suppress(DatabaseDown):  # A later run sweeps them up.
            await run.sightings.forget()
