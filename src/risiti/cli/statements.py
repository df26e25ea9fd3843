"""`risiti statement`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from risiti.cli.reconcile import When, show_report
from risiti.cli.shared import Json, as_operator_of_connection, with_engine
from risiti.common.fields import parse
from risiti.engine import Engine
from risiti.features.reconciliation.report import Report
from risiti.features.reconciliation.statements.importing import StatementImport, import_statement
from risiti.features.reports.export import at_home
from risiti.infra.spreadsheets import MAX_BYTES

commands = typer.Typer()
statement_commands = typer.Typer(no_args_is_help=True, help="Statements from M-Pesa, banks and gateways.")
commands.add_typer(statement_commands, name="statement")


@statement_commands.command("import")
def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, XLSX or XLS.")],
    connection: Annotated[str, typer.Option(help="The id of the connection whose statement it is.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report what would happen, and change nothing.")] = False,
    since: When = None,
    exported_at: When = None,
    mapping: Annotated[str | None, typer.Option(help="A mapping's id or name, for a bank or a gateway.")] = None,
    json: Json = False,
) -> None:
    """Book what a statement shows and the books lack. Give --since to credit money from before books_from."""
    with file.open("rb") as opened:
        data = opened.read(MAX_BYTES + 1)  # Enough to be refused.

    async def work(engine: Engine) -> Report:
        caller = await as_operator_of_connection(engine, connection)
        given = {"connection": connection, "dry_run": dry_run, "mapping": mapping, "filename": file.name}
        times = {"since": at_home(since, caller.tenant), "exported_at": at_home(exported_at, caller.tenant)}
        form = parse(StatementImport, given | times)
        errors = Console(stderr=True)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=errors, redirect_stdout=False) as bar:
            task = bar.add_task("Rows", total=None)
            return await import_statement(
                engine, caller, form, data, lambda done, total: bar.update(task, completed=done, total=total)
            )

    show_report(with_engine(work), json)
