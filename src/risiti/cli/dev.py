"""`risiti dev`."""

import tempfile
from pathlib import Path

import typer

from risiti.cli.shell import Json, Port, console, run, show, stop_signal
from risiti.settings import Settings

commands = typer.Typer()


@commands.command()
def dev(port: Port = 8000, json: Json = False) -> None:
    """Serve a test tenant that is connected to every simulator, on scratch data."""
    from risiti.api.server import bind
    from risiti.cli.stage import open_stage

    async def main(data_dir: Path) -> None:
        stop = stop_signal()
        async with open_stage("Development", data_dir, bind("127.0.0.1", port)) as stage:
            connections = {}
            for provider, simulator in stage.sandbox.simulators.items():
                simulator.plan.payer = "waits"  # For a click.
                connections[provider] = await stage.connect(provider)
            url, sandbox, link = stage.url, stage.sandbox.url, await stage.console_link()
            if json:
                about = {"url": url, "api_key": stage.api_key, "tenant": stage.caller.tenant.id, "data_dir": data_dir}
                pages = {"console": link, "sandbox": sandbox, "phone": f"{sandbox}/phone"}
                show(about | pages | {"connections": connections}, json)
            else:
                console.print("Risiti is serving a test tenant. Paste this into another terminal:\n", style="bold")
                names = {"RISITI_URL": url, "RISITI_API_KEY": stage.api_key, "SANDBOX": sandbox}
                for name, value in (names | {key.upper(): each["id"] for key, each in connections.items()}).items():
                    console.print(f"export {name}={value}", style="cyan")
                console.print(f"\nThe API's docs:    {url}/docs\nThe payer's phone: {sandbox}/phone")
                console.print(f"The console:       {link} (works once)")
                console.print("Ctrl-C stops it and deletes its data.")
            await stop.wait()

    with tempfile.TemporaryDirectory(prefix="risiti-dev-") as scratch:
        run(main(Path(scratch)), Settings.scratch())
