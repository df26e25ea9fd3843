"""`risiti sandbox`."""

import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import typer

from risiti.cli import rehearsal
from risiti.cli.shared import Json, Port, console, run, show, stop_signal
from risiti.common.clock import Clock
from risiti.errors import SetupError
from risiti.infra.db import embedded
from risiti.infra.settings import Settings

commands = typer.Typer()


@commands.command()
def sandbox(port: Port = 8100, seed: int | None = None, json: Json = False) -> None:
    """Run the provider simulators, routers and RADIUS tables on loopback."""
    from risiti.api.server import bind
    from risiti.testing.sandbox.network import open_network
    from risiti.testing.sandbox.server import open_sandbox

    async def main(scratch: Path) -> None:
        stop, listener = stop_signal(), bind("127.0.0.1", port)
        async with AsyncExitStack() as stack:
            try:
                cluster = stack.enter_context(embedded.running(scratch))
                network = await stack.enter_async_context(open_network(cluster, Clock()))
            except SetupError as error:  # The providers' simulators need no PostgreSQL.
                network = None
                print(f"There are no routers or RADIUS tables. {error}", file=sys.stderr)
            running = await stack.enter_async_context(open_sandbox(listener, seed=seed, network=network))
            urls = {name: simulator.url for name, simulator in running.simulators.items()}
            if json:
                show(urls | ({"network": f"{running.url}/network"} if network else {}), json)
            else:
                console.print("Use these as base_url in a test tenant's connections, with any credentials.")
                console.print("The server needs RISITI_ALLOW_NETWORKS=127.0.0.1/32 to reach them.")
                console.print(f"Prompts show on {running.url}/phone.\n")
                show(urls, json)
                if network:
                    console.print(f"\nexport NETWORK={running.url}/network", style="cyan")
                    rehearsal.print_steps()
            await stop.wait()

    with tempfile.TemporaryDirectory(prefix="risiti-sandbox-") as folder:
        run(main(Path(folder)), Settings.scratch())
