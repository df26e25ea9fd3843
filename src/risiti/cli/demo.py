"""`risiti demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from risiti.cli.shell import Json, Port, run, stop_signal
from risiti.settings import Settings

commands = typer.Typer()


@commands.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the story, instead of serving.")] = False,
    port: Port = 0,
    json: Json = False,
) -> None:
    """Watch one payment be reported four times and booked once, on scratch data."""
    from risiti.api.server import bind
    from risiti.cli import story
    from risiti.cli.stage import open_stage

    async def main(data_dir: Path) -> bool:
        stop = stop_signal()
        async with open_stage("Demo", data_dir, bind("127.0.0.1", port)) as stage:
            outcome = await story.play(stage)
            story.tell(stage, outcome, serving=not once, as_json=json)
            if not once:
                await stop.wait()
            return outcome.verified

    with tempfile.TemporaryDirectory(prefix="risiti-demo-") as scratch:
        verified = run(main(Path(scratch)), Settings.scratch())
    raise typer.Exit(0 if verified else 1)
