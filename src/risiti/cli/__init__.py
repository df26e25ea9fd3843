"""The command line: parse, call, present."""

import pkgutil
import sys
from importlib import import_module

import typer

from risiti import __version__
from risiti.errors import Refusal, SetupError

# Plain tracebacks: the pretty kind prints local variables, and those hold secrets.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for found in pkgutil.iter_modules(__path__):
    if found.name in ("stage", "story", "month"):
        continue
    if commands := getattr(import_module(f"risiti.cli.{found.name}"), "commands", None):
        app.add_typer(commands)


@app.callback(invoke_without_command=True)
def risiti(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """A payment engine for African rails that books money once."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="risiti")
    except (Refusal, SetupError) as error:
        print(f"risiti: {error}", file=sys.stderr)
        sys.exit(2)
