"""`risiti drill`."""

import asyncio
import signal
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from risiti.cli.shared import Json, console, run, show
from risiti.common.money import Money
from risiti.infra.settings import Settings

if TYPE_CHECKING:
    from risiti.testing.drill.run import Outcome

commands = typer.Typer()

_MOST_PAYMENTS = 250_000  # More would not fit into one statement.


@commands.command()
def drill(
    payments: Annotated[int, typer.Option(min=1, max=_MOST_PAYMENTS)] = 2000,
    seed: Annotated[int, typer.Option(help="Fixes the payments and the order of the faults.")] = 1,
    kills: Annotated[int | None, typer.Option(min=0, help="Default: one in 1,000 payments, and at least 4.")] = None,
    json: Json = False,
) -> None:
    """Kill the engine again and again under load, on scratch data, and count the money. Exits with 1 if it is wrong."""
    from risiti.testing.drill import run as drilling

    async def main(folder: Path) -> "Outcome":
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=2) as bar:
            line = bar.add_task("Starting", total=payments)

            def progress(stage: str, made: int) -> None:
                bar.update(line, description=stage, advance=made)

            to_kill = max(payments // 1000, 4) if kills is None else kills
            work = asyncio.create_task(drilling.drill(folder, payments, to_kill, seed, progress))
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # Only once, or a second Ctrl-C would interrupt the cleaning up.
                asyncio.get_running_loop().add_signal_handler(number, lambda: work.cancelling() or work.cancel())
            return await work

    with tempfile.TemporaryDirectory(prefix="risiti-drill-") as scratch:
        try:
            outcome = run(main(Path(scratch)), Settings.scratch(log_level="error"))
        except asyncio.CancelledError:
            raise typer.Exit(130) from None
        except ExceptionGroup as group:
            raise _first(group) from None
    if json:
        counts = {name: tally.count for name, tally in outcome.findings.by_name().items()}
        head = {"passed": outcome.passed, "seed": seed, "payments": payments, "kills": sum(outcome.kills.values())}
        show(head | counts | {"details": outcome}, json)
    else:
        _print_outcome(outcome, payments, seed)
    raise typer.Exit(0 if outcome.passed else 1)


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _print_outcome(outcome: "Outcome", payments: int, seed: int) -> None:
    kills = sum(outcome.kills.values())
    console.print(f"{payments:,} payments and {kills} kills in {outcome.seconds:.0f} s, with seed {seed}.\n")
    for title, counts in {
        "Mix": outcome.mix,
        "Killed with -9": outcome.kills,
        "Other faults": outcome.harm,
        "Receipts first heard by": outcome.first_heard_by,
        "Open reviews": outcome.open_reviews,
        "Errors logged": outcome.logged_errors,
    }.items():
        console.print(f"{title}: {_listed(counts)}")
    if not outcome.had_redis:
        console.print("redis-server is not installed, so the engine ran without Redis, and none was flushed or killed.")
    console.print()
    for tally in outcome.findings.by_name().values():
        sums = ", ".join(str(Money(minor, currency)) for currency, minor in sorted(tally.minor.items()))
        console.print(f"{tally.title:<28}{tally.count:>8,}  {sums}".rstrip())
        if tally.is_fault:
            for example in tally.examples:
                console.print(f"    {example}", style="red")
    console.print(
        f"{'Invariants broken':<28}{len(outcome.broken_invariants):>8}  {'; '.join(outcome.broken_invariants)}".rstrip()
    )
    console.print("\nPassed." if outcome.passed else "\nFAILED.", style="green" if outcome.passed else "red")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"
