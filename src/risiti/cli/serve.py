"""`risiti serve` and `risiti worker`."""

import asyncio
import gc
import os
import socket
import sys
from contextlib import AsyncExitStack, suppress
from typing import Annotated

import typer

from risiti.app import watching_the_clock, working
from risiti.cli.shared import Port, run, stop_signal
from risiti.engine import Engine, open_engine
from risiti.features.operations import holds, metrics, outages, pruning, standbys
from risiti.infra.logs import log
from risiti.infra.settings import Settings

commands = typer.Typer()


@commands.command()
def serve(
    port: Port = 8000,
    host: str = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1, help="How many processes serve.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run the outbox too.")] = True,
    inherited: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve the API and providers' webhooks, and run the outbox."""
    from risiti.api import server  # FastAPI is slow to import, and most commands do without it.

    listener = server.bind(host, port) if inherited is None else socket.socket(fileno=inherited)
    url, settings = server.local_url(listener), Settings.load()
    if "public_url" not in settings.model_fields_set:
        settings = Settings.load(public_url=url)

    async def serve_here(stop: asyncio.Event) -> None:
        from risiti.api.app import create_app
        from risiti.api.request_log import RequestLog

        async with AsyncExitStack() as stack:
            engine = await stack.enter_async_context(open_engine(settings))
            await _prepare(engine)
            if workers > 1:
                children = await stack.enter_async_context(asyncio.TaskGroup())
                for _ in range(workers - 1):
                    children.create_task(_supervise_child(listener, worker, stop))
            await stack.enter_async_context(working(engine) if worker else watching_the_clock(engine))
            counts = await stack.enter_async_context(metrics.counting(engine.db))
            await stack.enter_async_context(server.serving(RequestLog(create_app(engine), counts), listener))
            await stack.enter_async_context(outages.watching(engine))
            gc.freeze()  # FastAPI and its routes came after `main` froze the rest, and are never freed either.
            if inherited is None:
                print(f"Serving on {url}", flush=True)
            await stop.wait()

    async def main() -> None:
        stop = stop_signal()
        if inherited is not None:
            _stop_with_parent(stop)
        await serve_here(stop)

    run(main(), settings)


async def _prepare(engine: Engine) -> None:
    await standbys.check(engine)
    await holds.place(engine)  # In case a restore was killed before it placed its hold.
    await pruning.set_timer(engine.db, engine.clock.now())


def _stop_with_parent(stop: asyncio.Event) -> None:
    """The parent holds the other end of standard input, which closes however it dies."""
    loop = asyncio.get_running_loop()

    def orphaned() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    loop.add_reader(sys.stdin, orphaned)


async def _supervise_child(listener: socket.socket, worker: bool, stop: asyncio.Event) -> None:
    """One more process on the same socket, replaced if it dies."""
    handle = os.dup(listener.fileno())
    command = ["-P", "-m", "risiti", "serve", f"--inherited={handle}", "--worker" if worker else "--no-worker"]
    stopped = asyncio.create_task(stop.wait())
    while True:
        child = await asyncio.create_subprocess_exec(
            sys.executable, *command, stdin=asyncio.subprocess.PIPE, pass_fds=[handle]
        )
        await asyncio.wait([stopped, asyncio.create_task(child.wait())], return_when=asyncio.FIRST_COMPLETED)
        if stop.is_set():
            break
        log.error("process_died", status=child.returncode)
        await asyncio.sleep(1)
    os.close(handle)
    with suppress(ProcessLookupError):
        child.terminate()
    await child.wait()


@commands.command()
def worker() -> None:
    """Run the outbox alone."""
    settings = Settings.load()

    async def main() -> None:
        stop = stop_signal()
        async with open_engine(settings) as engine:
            await _prepare(engine)
            async with working(engine):
                print("Working", flush=True)
                await stop.wait()

    run(main(), settings)
