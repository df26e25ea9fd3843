"""`risiti demo`."""

import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from risiti.cli.shared import Json, Port, console, run, stop_signal
from risiti.infra.settings import Settings

commands = typer.Typer()


@commands.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the story, instead of serving.")] = False,
    port: Port = 0,
    json: Json = False,
) -> None:
    """Watch one payment be reported four times and booked once, then explore a month of scratch data."""
    from risiti.api.server import bind
    from risiti.cli import demo_payment
    from risiti.testing.demo import month
    from risiti.testing.demo.installation import open_installation

    async def main(data_dir: Path) -> bool:
        stop = stop_signal()
        behind = timedelta() if once else month.LENGTH
        async with open_installation("Demo ISP", data_dir, bind("127.0.0.1", port), behind) as installation:
            outcome = await demo_payment.run(installation)
            if once:
                demo_payment.report(installation, outcome, serving=False, as_json=json)
                return outcome.verified
            with Console(stderr=True).status("Trading for a month on the simulators"):
                await month.fill(installation)
            link, pay_page = await installation.console_link(), (await installation.call("GET", "/v1/pay-page"))["url"]
            demo_payment.report(installation, outcome, serving=True, as_json=json, console=link, pay_page=pay_page)
            if not json:
                console.print(f"The pay page (try account AC-1001):\n{pay_page}\n")
                console.print(f"The console, with a month of trade (the link works once):\n{link}", style="bold")
            await stop.wait()
            return outcome.verified

    with tempfile.TemporaryDirectory(prefix="risiti-demo-") as scratch:
        verified = run(main(Path(scratch)), Settings.scratch(log_level="error"))  # Its faults are deliberate.
    raise typer.Exit(0 if verified else 1)
