"""`risiti dev`."""

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from risiti.cli import rehearsal
from risiti.cli.shared import Json, Port, console, run, show, stop_signal
from risiti.errors import Invalid
from risiti.infra.settings import Settings

commands = typer.Typer()

Parent = Annotated[int | None, typer.Option(help="The id of the process that starts this one. Stop when it ends.")]


@commands.command()
def dev(port: Port = 8000, json: Json = False, parent: Parent = None) -> None:
    """Serve a test tenant that is connected to every simulator, and fresh ones for tests, on scratch data."""
    from risiti.api.server import bind
    from risiti.testing.dev.serving import open_dev

    if parent not in (None, os.getppid()):
        raise Invalid("--parent", f"must be the process that started this one, which is {os.getppid()}.")

    async def main(data_dir: Path) -> None:
        stop = stop_signal()
        async with open_dev(data_dir, bind("127.0.0.1", port)) as tenant:
            installation = tenant.installation
            url, sandbox, link = installation.url, installation.sandbox.url, await installation.console_link()
            if json:
                show(tenant.about() | {"data_dir": data_dir, "console": link, "network": f"{sandbox}/network"}, json)
            else:
                console.print("Risiti is serving a test tenant. Paste this into another terminal:\n", style="bold")
                names = {"NETWORK": f"{sandbox}/network", "DEV_DATA": str(data_dir), "TENANT": tenant.id}
                for name, value in (tenant.environment() | names).items():
                    console.print(f"export {name}={value}", style="cyan")
                rehearsal.print_steps()
                console.print(f"\nThe API's docs:    {url}/docs\nThe payer's phone: {sandbox}/phone")
                console.print(f"The console:       {link} (works once)")
                console.print(f"Tenants for tests: POST {url}/dev/tenants")
                console.print("Ctrl-C stops it and deletes its data.")
            while not stop.is_set() and parent in (None, os.getppid()):  # An orphan is given another parent.
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), 0.2)

    with tempfile.TemporaryDirectory(prefix="risiti-dev-") as scratch:
        run(main(Path(scratch)), Settings.scratch())
