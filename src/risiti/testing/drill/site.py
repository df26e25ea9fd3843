"""The installation under test: its processes, its PostgreSQL and its Redis, all in one scratch folder."""

import asyncio
import json
import os
import shutil
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from risiti.common.clock import iso
from risiti.errors import SetupError
from risiti.infra.db import Database, DatabaseDown, Row, embedded
from risiti.testing.drill import wrong_clock

LEASE_SECONDS = 2
_LEAST_PATIENCE_SECONDS = 180
_PAYMENTS_A_SECOND_OF_PATIENCE = 250  # A pull, a statement or a clock's repair goes through all that was paid.

# Waits are shorter than the defaults, so that recovery fits into a run. Nothing else differs.
_SETTINGS = {
    "allow_networks": "127.0.0.1/32",
    "lease_seconds": LEASE_SECONDS,
    "provider_timeout_seconds": 10,
    "breaker_seconds": 1,
    "log_level": "warning",
}


async def until(check: Callable[[], Awaitable[object]], seconds: float, pause_seconds: float = 0.02) -> bool:
    """Whether it came true in time."""
    deadline = time.monotonic() + seconds
    while not await check():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(pause_seconds)
    return True


class Site:
    worker: Process
    redis: Process

    def __init__(self, folder: Path, db: Database, public_url: str, payments: int) -> None:
        self.patience_seconds = _LEAST_PATIENCE_SECONDS + payments / _PAYMENTS_A_SECOND_OF_PATIENCE
        """How long a step may take before it counts as stuck."""
        self.servers: dict[str, Process] = {}
        """Those that a load balancer would use, by URL."""
        self.redis_program = shutil.which("redis-server")
        self.redis_url = f"unix://{folder}/redis.sock"
        self.folder = folder
        self.clock_file = folder / "clock"
        wrong_clock.set_ahead(self.clock_file, timedelta())
        self._risiti = (sys.executable, "-P", "-m", wrong_clock.__name__, str(self.clock_file))
        self._db = db
        self._log = folder / "risiti.log"
        self._children: list[Process] = []
        settings = _SETTINGS | {"data_dir": folder, "public_url": public_url}
        if self.redis_program:
            settings["redis_url"] = self.redis_url
        self._environment = {name: value for name, value in os.environ.items() if name[:7].upper() != "RISITI_"}
        self._environment |= {f"RISITI_{name.upper()}": str(value) for name, value in settings.items()}
        # Some images keep no bytecode, and each restart would compile everything again.
        if self._environment.pop("PYTHONDONTWRITEBYTECODE", None):
            self._environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")

    def note(self, what: str) -> None:
        """Adds to the timeline, by the true clock."""
        with (self.folder / "timeline.log").open("a") as timeline:
            print(iso(datetime.now(UTC)), what, file=timeline)

    async def command(self, *args: str) -> Any:
        """What a `risiti` command prints with `--json`."""
        printed, _ = await (await self._spawn(*self._risiti, *args, "--json")).communicate()
        if not printed:
            raise self.failure(f"`risiti {args[0]}` failed")
        return json.loads(printed)

    async def start_server(self) -> None:
        server = await self._spawn(*self._risiti, "serve", "--port", "0", "--no-worker")
        self.servers[(await self._says(server, "Serving on")).split()[-1]] = server

    async def start_worker(self) -> None:
        self.worker = await self._spawn(*self._risiti, "worker")
        await self._says(self.worker, "Working")

    async def start_redis(self) -> None:
        if self.redis_program:
            options = ("--port", "0", "--unixsocket", str(self.folder / "redis.sock"), "--dir", str(self.folder))
            self.redis = await self._spawn(self.redis_program, *options, "--save", "")
            await self._says(self.redis, "ready to accept")

    async def kill(self, child: Process) -> None:
        if child.returncode is not None:
            raise self.failure(f"A process ended by itself, with status {child.returncode}")
        child.kill()
        await child.wait()

    async def kill_postgres(self) -> None:
        """Its supervisor starts it again. Returns once it has recovered."""
        started = "SELECT pg_postmaster_start_time()"
        before = await self.rows(started)  # It answers, so the file names a living server.
        pid_file = embedded.Cluster(self.folder).data / "postmaster.pid"
        os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)

        async def is_another() -> bool:
            return await self.rows(started) != before

        if not await until(is_another, self.patience_seconds):
            raise self.failure("PostgreSQL did not start again")
        # A crash resets the counts that start autovacuum. With one every minute, it would never come to a large table.
        await self.rows("VACUUM (SKIP_LOCKED) jobs")

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        """Waits for a database that is down."""
        deadline = time.monotonic() + self.patience_seconds
        while time.monotonic() < deadline:
            with suppress(DatabaseDown):
                return await self._db.fetch(query, *args)
            await asyncio.sleep(0.1)
        raise self.failure("PostgreSQL does not answer")

    def errors(self) -> Iterator[dict[str, str]]:
        """The lines that the engine has logged at that level."""
        with self._log.open(errors="replace") as lines:
            for line in lines:
                with suppress(ValueError, AttributeError):  # A kill can cut a line short.
                    if (entry := json.loads(line)).get("level") == "error":
                        yield entry

    def failure(self, what: str) -> SetupError:
        return SetupError(f"{what}. The end of the log:\n\n{self._log.read_text(errors='replace')[-3000:]}")

    async def close(self) -> None:
        for child in self._children:
            if child.returncode is None:
                child.kill()
        for child in self._children:
            await child.wait()

    async def _spawn(self, *command: str) -> Process:
        async def spawn() -> Process:
            with self._log.open("ab") as log:
                # In a session of its own, so that Ctrl-C reaches only the drill, which then ends it.
                child = await asyncio.create_subprocess_exec(
                    *command, env=self._environment, stdin=DEVNULL, stdout=PIPE, stderr=log, start_new_session=True
                )
            self._children.append(child)
            return child

        spawning = asyncio.create_task(spawn())
        try:
            return await asyncio.shield(spawning)
        finally:
            await spawning  # Even when interrupted, or `close` would not know of it.

    async def _says(self, child: Process, words: str) -> str:
        while child.stdout and (line := (await child.stdout.readline()).decode()):
            if words.lower() in line.lower():
                return line
        raise self.failure(f'A process ended before it said "{words}"')


@asynccontextmanager
async def open_site(folder: Path, public_url: str, payments: int) -> AsyncIterator[Site]:
    with embedded.running(folder) as url:
        async with Database.open(url, 2) as db:
            site = Site(folder, db, public_url, payments)
            try:
                yield site
            finally:
                await site.close()
