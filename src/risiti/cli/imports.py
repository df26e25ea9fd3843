"""`risiti customer import` and `risiti export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import typer

from risiti.cli.reconcile import When
from risiti.cli.shared import Json, TenantId, as_operator, console, show, with_engine
from risiti.common.fields import not_among, parse
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.customers.customers import identify
from risiti.features.imports import columns, customers
from risiti.features.imports.customers import Imported, Options
from risiti.features.reports.export import Sheet, period
from risiti.features.reports.export import export as export_sheet
from risiti.features.subscribers import selecting
from risiti.infra.db import Paging
from risiti.infra.spreadsheets import check_size
from risiti.infra.spreadsheets.writing import Format

commands = typer.Typer()
customer_commands = typer.Typer(no_args_is_help=True, help="A tenant's customers.")
commands.add_typer(customer_commands, name="customer")

_COLUMN_HELP = f"Which column is which; repeat it. The heading - reads none. Fields: {', '.join(columns.FIELDS)}."
_QUIET_HELP = "Text the new subscribers only once you switch over, or from now on. Unset: once payments can come."


@customer_commands.command("import")
def import_customers(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, XLSX or XLS.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and save nothing.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Replace the details of customers who exist.")] = False,
    currency: Annotated[str | None, typer.Option(help="For lines that name none. Unset: the country's.")] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="FIELD=HEADING", help=_COLUMN_HELP)] = None,
    debts_are_positive: Annotated[bool, typer.Option("--debts-are-positive", help="Balances are sums owed.")] = False,
    date_order: Annotated[str | None, typer.Option(help="day_first or month_first, if no date shows it.")] = None,
    active_until: Annotated[str | None, typer.Option(help="The last paid day of active lines with no end.")] = None,
    quiet: Annotated[bool | None, typer.Option("--quiet/--no-quiet", help=_QUIET_HELP)] = None,
    tenant: TenantId = None,
    json: Json = False,
) -> None:
    """Add customers with their opening balances and subscriptions. A dry run exits with 1 if a line is wrong."""
    how = {"debts_are_positive": debts_are_positive, "date_order": date_order, "active_until": active_until}
    what = {"dry_run": dry_run, "update": update, "currency": currency, "quiet": quiet}
    options = parse(Options, what | how | _columns(column or []))
    check_size(file.stat().st_size)
    data = file.read_bytes()

    async def work(engine: Engine) -> Imported:
        return await customers.run(engine, await as_operator(engine, tenant), data, options)

    result = with_engine(work)
    if json:
        show(result, json)
    else:
        _describe(result)
    raise typer.Exit(1 if result.errors else 0)


def _columns(pairs: list[str]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for field, _, heading in (pair.partition("=") for pair in pairs):
        if field not in columns.FIELDS:
            raise Invalid("--column", f"{field} {not_among(field, columns.FIELDS, 'a field')}")
        if not heading or f"{field}_column" in chosen:
            raise Invalid("--column", f'takes one heading for each field, as in {field}="Its heading".')
        chosen[f"{field}_column"] = heading
    return chosen


def _describe(result: Imported) -> None:
    if result.dry_run:
        show(result.preview, False)
        console.print("\nA dry run: nothing was saved.")
    totals = {
        label: [str(Money(minor, currency)) for currency, minor in sums.items()] or None
        for label, sums in (("opening credit", result.credit_minor), ("opening debts", result.owed_minor))
    }
    counts = result.model_dump(include={"created", "updated", "unchanged", "kept"})
    read = [f"{heading} as {field}" for field, heading in result.columns.items()]
    show({"columns read": read, "columns not read": result.unread_columns or None} | counts | totals, False)
    if result.subscribed:
        show(result.model_dump(include={"subscribed", "suspended", "cancelled", "cut_off", "renewed", "texted"}), False)
    if result.logins_added:
        show({"logins added": result.logins_added}, False)
    if result.passwords:
        show({"passwords": result.passwords}, False)
    if result.quiet:
        console.print("They get no texts yet. To start those: POST /v1/subscriptions/quiet/end.")
    if result.cut_off:
        console.print("Nobody is cut off until you confirm: POST /v1/subscriptions/cutoffs/confirm.")
    if result.kept:
        console.print("The kept customers' details differ from the file's. --update replaces them.")
    for note in result.notes:
        console.print(note)
    for error in result.errors:
        console.print(error.detail, style="red")


@commands.command()
def export(
    sheet: Literal[Sheet, "subscribers"],
    *,
    since: When = None,
    until: When = None,
    format: Format = "csv",
    customer: Annotated[str | None, typer.Option(help="For a statement: an id or an account number.")] = None,
    tenant: TenantId = None,
) -> None:
    """Print receipts, the journal, subscribers or a report, from --since up to but not including --until."""

    async def work(engine: Engine) -> None:
        ours = (await as_operator(engine, tenant)).tenant
        customer_id = (await identify(engine.db, ours.id, customer)).id if customer else None
        if sheet == "subscribers":
            start, end = period(since, until, ours)
            made = Paging(since=start, until=end, customer_id=customer_id)
            output = await selecting.export(engine.db, ours.id, selecting.Filters(), made, engine.clock.now())
        else:
            output = await export_sheet(engine, ours, sheet, since, until, customer_id=customer_id)
        async for chunk in output.write(format, ZoneInfo(ours.time_zone)):
            sys.stdout.buffer.write(chunk)

    with_engine(work)
