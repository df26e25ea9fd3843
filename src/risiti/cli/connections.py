"""`risiti connection`."""

import typer

from risiti.cli.shared import Json, as_operator_of_connection, console, show, with_engine
from risiti.engine import Engine
from risiti.features.connections import checkup, registration

commands = typer.Typer()
connection_commands = typer.Typer(no_args_is_help=True, help="A tenant's accounts at providers.")
commands.add_typer(connection_commands, name="connection")


@connection_commands.command()
def check(id: str, json: Json = False) -> None:
    """Say what is wrong with a connection. Exits with 1 if anything is."""

    async def work(engine: Engine) -> checkup.Checkup:
        return await checkup.check(engine, await as_operator_of_connection(engine, id), id)

    result = with_engine(work)
    if json:
        show(result, json)
    else:
        for finding in result.findings:
            console.print(f"{'ok' if finding.ok else 'WRONG':<7}{finding.message}", style=None if finding.ok else "red")
    raise typer.Exit(0 if result.ok else 1)


@connection_commands.command()
def register(id: str, json: Json = False) -> None:
    """Tell the provider where to send notices. Set RISITI_PUBLIC_URL as for `serve`."""

    async def work(engine: Engine) -> registration.Registration:
        return await registration.register(engine, await as_operator_of_connection(engine, id), id)

    show(with_engine(work), json)
