"""`risiti drill`."""

import asyncio
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import redirect_stderr
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.columns import Columns

from risiti.cli.shared import Json, console, run, show
from risiti.common.money import Money
from risiti.infra.settings import Settings
from risiti.testing.drill.findings import Tally

if TYPE_CHECKING:
    from risiti.testing.drill.run import Outcome

commands = typer.Typer()

_MOST_PAYMENTS = 250_000  # More would not fit into one statement.
_REPORT_SECONDS = 30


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
        to_kill = max(payments // 1000, 4) if kills is None else kills
        progress = _Progress(payments)
        work = asyncio.create_task(drilling.drill(folder, payments, to_kill, seed, progress.advance))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Only once, or a second Ctrl-C would interrupt the cleaning up.
            asyncio.get_running_loop().add_signal_handler(number, lambda: work.cancelling() or work.cancel())
        while True:
            await asyncio.wait([work], timeout=_REPORT_SECONDS)
            if work.done():
                return work.result()
            progress.report()

    folder, is_kept = Path(tempfile.mkdtemp(prefix="risiti-drill-")), True
    _say(f"Working in {folder}")
    try:
        # The drill's own connections are cut too. That is no news, so its log goes beside the engine's.
        with (folder / "drill.log").open("w") as log, redirect_stderr(log):
            outcome = run(main(folder), Settings.scratch(log_level="error"))
        is_kept = not outcome.passed
    except (asyncio.CancelledError, KeyboardInterrupt):
        is_kept = False
        raise typer.Exit(130) from None
    except ExceptionGroup as group:
        raise _first(group) from None
    finally:
        if is_kept:
            _say(f"The run's logs, its database and the simulators' records are kept in {folder}")
        else:
            shutil.rmtree(folder)
    if json:
        counts = {name: tally.count for name, tally in outcome.findings.by_name().items()}
        head = {"passed": outcome.passed, "seed": seed, "payments": payments, "kills": sum(outcome.kills.values())}
        show(head | {"kept_in": str(folder) if is_kept else None} | counts | {"details": outcome}, json)
    else:
        _print_outcome(outcome, payments, seed)
    raise typer.Exit(0 if outcome.passed else 1)


class _Progress:
    """In plain lines, which a log file keeps as well as a terminal does."""

    def __init__(self, payments: int) -> None:
        self._payments = payments
        self._stage, self._made, self._reported = "Starting", 0, 0
        self._started = self._reported_at = time.monotonic()

    def advance(self, stage: str, made: int) -> None:
        if stage != self._stage:
            self._stage = stage
            self.report()
        self._made += made

    def report(self) -> None:
        now, made = time.monotonic(), self._made - self._reported
        rate = f", {made / (now - self._reported_at):.0f} a second" if made else ""
        _say(
            f"{timedelta(seconds=int(now - self._started))}  {self._stage}: {self._made:,} of {self._payments:,}{rate}"
        )
        self._reported, self._reported_at = self._made, now


def _say(line: str) -> None:
    typer.echo(line, file=sys.__stderr__)


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _print_outcome(outcome: "Outcome", payments: int, seed: int) -> None:
    kills = sum(outcome.kills.values())
    console.print(f"{payments:,} payments and {kills} kills in {outcome.seconds:.0f} s, with seed {seed}.\n")
    console.print(Columns([f"{count:>7,} {kind}" for kind, count in outcome.mix.items()], column_first=True), "")
    for title, counts in {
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
    figures = outcome.findings.by_name().items()
    console.print("Allowed", style="bold")
    for name, tally in figures:
        if not tally.is_fault:
            _print_figure(name, tally)
    console.print("\nMust be zero", style="bold")
    for name, tally in figures:
        if tally.is_fault:
            _print_figure(name, tally)
    broken = outcome.broken_invariants
    _print_figure("risiti verify", Tally("Invariants broken", count=len(broken), examples=broken))
    console.print("\nPassed." if outcome.passed else "\nFAILED.", style="green" if outcome.passed else "red")


def _print_figure(name: str, tally: Tally) -> None:
    """With its name in the docs and in `--json`."""
    sums = ", ".join(str(Money(minor, currency)) for currency, minor in sorted(tally.minor.items()))
    console.print(f"{tally.title:<29}{name:<22}{tally.count:>8,}  {sums}".rstrip())
    if tally.is_fault:
        for example in tally.examples:
            console.print(f"    {example}", style="red")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"
