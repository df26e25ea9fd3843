"""The command line. A command parses its options, calls a feature and prints the result."""

import io
import sys

import typer

from risiti import __version__
from risiti.cli import (
    books,
    connections,
    console,
    demo,
    dev,
    drill,
    imports,
    operations,
    reconcile,
    sandbox,
    serve,
    statements,
    takeover,
    tenants,
)
from risiti.errors import Refusal, SetupError

# Plain tracebacks: the pretty kind prints local variables, and those hold secrets.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (
    demo,
    dev,
    serve,
    tenants,
    connections,
    console,
    books,
    reconcile,
    statements,
    imports,
    takeover,
    operations,
    sandbox,
    drill,
):
    app.add_typer(module.commands)


@app.callback(invoke_without_command=True)
def risiti(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """A payment engine for African rails that books money once."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A customer's name must print in any locale.
    try:
        app(prog_name="risiti")
    except (Refusal, SetupError) as error:
        print(f"risiti: {error}", file=sys.stderr)
        sys.exit(2)
