"""`risiti migrate` and `risiti verify`."""

import typer

from risiti.app import verify as verify_books
from risiti.cli.shared import Json, console, run, show, with_engine
from risiti.engine import database_url
from risiti.infra.db import Database
from risiti.infra.db.migrate import migrate as apply_migrations
from risiti.infra.settings import Settings

commands = typer.Typer()


@commands.command()
def migrate(json: Json = False) -> None:
    """Bring the database's schema up to date. Every other command does this too."""
    settings = Settings.load()

    async def main() -> list[str]:
        with database_url(settings) as url:
            async with Database.open(url) as db:
                return await apply_migrations(db)

    applied = run(main(), settings)
    if json:
        show({"applied": applied}, json)
    else:
        console.print("\n".join(f"Applied {name}" for name in applied) or "The schema is up to date.")


@commands.command()
def verify(json: Json = False) -> None:
    """Recompute the invariants from the stored data. Exits with 1 if one is broken."""
    results = with_engine(lambda engine: verify_books(engine.db))
    broken = [result for result in results if result.broken]
    if json:
        show({"ok": not broken, "invariants": results}, json)
    else:
        for result in results:
            console.print(
                f"{'BROKEN' if result.broken else 'ok':<7}{result.invariant}",
                style="red" if result.broken else None,
            )
            if result.broken:
                console.print(f"       by {result.broken}: {', '.join(result.examples)}")
    raise typer.Exit(1 if broken else 0)
