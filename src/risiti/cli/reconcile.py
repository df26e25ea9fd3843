"""`risiti reconcile`."""

from datetime import datetime
from typing import Annotated

import typer

from risiti.cli.shared import Json, as_operator_of_connection, console, show, with_engine
from risiti.common.clock import iso
from risiti.common.fields import parse
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.reconciliation import pulls
from risiti.features.reconciliation.report import Heading, Report, ReportRow
from risiti.features.reports.export import at_home

commands = typer.Typer()

When = Annotated[
    datetime | None,
    typer.Option(
        parser=datetime.fromisoformat,
        metavar="TIME",
        help="ISO 8601, such as 2026-03-01 or 2026-03-01T08:00. With no offset, in the tenant's time zone.",
    ),
]

_LABELS: dict[Heading, str] = {
    "matched": "matched",
    "found": "newly found",
    "differs": "amount differs",
    "parked": "parked in review",
    "earlier": "before books_from",
    "unreadable": "unreadable",
    "not_income": "not income",
    "missing": "only in our books",
    "fees": "fees",
}
_SPELT_OUT: tuple[Heading, ...] = ("differs", "parked", "unreadable", "missing")


@commands.command()
def reconcile(connection: str, since: When = None, until: When = None, json: Json = False) -> None:
    """Ask a connection's provider what moved, and book what is new."""

    async def work(engine: Engine) -> Report:
        caller = await as_operator_of_connection(engine, connection)
        window = {"since": at_home(since, caller.tenant), "until": at_home(until, caller.tenant)}
        return await pulls.on_demand(engine, caller, connection, parse(pulls.Window, window))

    show_report(with_engine(work), json)


def show_report(report: Report, as_json: bool) -> None:
    if as_json:
        show(report, as_json)
        return
    lines = {"report": report.id or "a dry run: nothing was booked"}
    if report.since and report.until:
        lines["covers"] = " to ".join(iso(each.replace(microsecond=0)) for each in (report.since, report.until))
    for heading, label in _LABELS.items():
        tally = report.tally(heading)
        sums = [
            f"{Money(minor, currency)} {direction}"
            for direction, totals in (("in", tally.in_minor), ("out", tally.out_minor))
            for currency, minor in totals.items()
        ]
        lines[label] = f"{tally.count:>7,}  {', '.join(sums)}".rstrip()
    for check in report.balances:
        off = Money(check.unexplained_minor, check.currency)
        lines[f"balance of {check.account or check.currency}"] = f"is off by {off}" if off.minor else "adds up"
    if report.unread_columns:
        lines["columns not read"] = ", ".join(report.unread_columns)
    show(lines, as_json)
    headings = ("found", *_SPELT_OUT) if report.dry_run else _SPELT_OUT
    if rows := [_row(heading, item) for heading in headings for item in report.tally(heading).first]:
        console.print()
        show(rows, as_json)
    for heading in headings:
        if unlisted := report.tally(heading).count - len(report.tally(heading).first):
            console.print(f"And {unlisted:,} more: {_LABELS[heading]}.")
    for note in report.notes:
        console.print(note)


def _row(heading: Heading, item: ReportRow) -> dict[str, object]:
    return {
        "row": _LABELS[heading],
        "date": item.date,
        "number": item.number,
        "amount": item.currency and str(Money(item.amount_minor or 0, item.currency)),
        "account": item.account_reference,
        "owner": item.owner,
        "note": item.note or item.receipt,
    }
