"""`risiti dev`."""

import tempfile
from pathlib import Path

import typer

from risiti.cli import rehearsal
from risiti.cli.shared import Json, Port, console, run, show, stop_signal
from risiti.infra.settings import Settings

commands = typer.Typer()


@commands.command()
def dev(port: Port = 8000, json: Json = False) -> None:
    """Serve a test tenant that is connected to every simulator, on scratch data."""
    from risiti.api.server import bind
    from risiti.testing.demo.installation import open_installation

    async def main(data_dir: Path) -> None:
        stop = stop_signal()
        listener = bind("127.0.0.1", port)
        async with open_installation("Development", data_dir, listener, with_network=True) as installation:
            connections = {}
            for provider, simulator in installation.sandbox.simulators.items():
                simulator.plan.payer = "waits"  # For a click.
                connections[provider] = await installation.connect(provider)
            url, sandbox, link = installation.url, installation.sandbox.url, await installation.console_link()
            if json:
                about = {
                    "url": url,
                    "api_key": installation.api_key,
                    "tenant": installation.caller.tenant.id,
                    "data_dir": data_dir,
                }
                pages = {
                    "console": link,
                    "sandbox": sandbox,
                    "phone": f"{sandbox}/phone",
                    "network": f"{sandbox}/network",
                }
                show(about | pages | {"connections": connections}, json)
            else:
                console.print("Risiti is serving a test tenant. Paste this into another terminal:\n", style="bold")
                names = {"RISITI_URL": url, "RISITI_API_KEY": installation.api_key, "SANDBOX": sandbox}
                names |= {"NETWORK": f"{sandbox}/network", "DEV_DATA": str(data_dir)}
                for name, value in (names | {key.upper(): each["id"] for key, each in connections.items()}).items():
                    console.print(f"export {name}={value}", style="cyan")
                rehearsal.print_steps()
                console.print(f"\nThe API's docs:    {url}/docs\nThe payer's phone: {sandbox}/phone")
                console.print(f"The console:       {link} (works once)")
                console.print("Ctrl-C stops it and deletes its data.")
            await stop.wait()

    with tempfile.TemporaryDirectory(prefix="risiti-dev-") as scratch:
        run(main(Path(scratch)), Settings.scratch())
