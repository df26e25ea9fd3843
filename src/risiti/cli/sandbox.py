"""`risiti sandbox`."""

import typer

from risiti.cli.shared import Json, Port, console, run, show, stop_signal
from risiti.infra.settings import Settings

commands = typer.Typer()


@commands.command()
def sandbox(port: Port = 8100, seed: int | None = None, json: Json = False) -> None:
    """Run the provider simulators on loopback."""
    from risiti.api.server import bind
    from risiti.testing.sandbox.server import open_sandbox

    async def main() -> None:
        stop = stop_signal()
        async with open_sandbox(bind("127.0.0.1", port), seed=seed) as running:
            if not json:
                console.print("Use these as base_url in a test tenant's connections, with any credentials.")
                console.print("The server needs RISITI_ALLOW_NETWORKS=127.0.0.1/32 to reach them.")
                console.print(f"Prompts show on {running.url}/phone.\n")
            show({name: simulator.url for name, simulator in running.simulators.items()}, json)
            await stop.wait()

    run(main(), Settings.scratch())
