"""What the benchmarks share: a scratch cluster, real processes, and interleaved runs."""

import asyncio
import itertools
import os
import re
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import asyncpg

from risiti.engine import Engine, open_engine
from risiti.infra.db import embedded
from risiti.infra.settings import Settings
from risiti.tenants import keys, tenants
from risiti.tenants.keys import Caller, operator_of

_names = itertools.count()


@dataclass(frozen=True)
class Bench:
    folder: Path
    cluster_url: str
    rounds: int
    scale: float
    """1 for a real run. Less only shows that the benchmarks work."""
    flush_delay_ms: int = 0

    def slow_disk(self) -> "Bench":
        """As on a network disk: PostgreSQL waits 2 ms before each flush of its log, and so before each commit ends."""
        return replace(self, flush_delay_ms=2)

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 1)

    async def administer(self, statement: str) -> None:
        connection = await asyncpg.connect(self.cluster_url)
        await connection.execute(statement)
        await connection.close()

    async def delay_flushes(self, database: str) -> None:
        await self.administer(f"ALTER DATABASE {database} SET commit_siblings = 0")
        await self.administer(f"ALTER DATABASE {database} SET commit_delay = {self.flush_delay_ms * 1000}")

    @asynccontextmanager
    async def database(self) -> AsyncIterator[str]:
        """The URL of an empty one, with fsync and synchronous commit on."""
        name = f"bench_{next(_names)}"
        await self.administer(f"CREATE DATABASE {name}")
        await self.delay_flushes(name)
        yield self.cluster_url.replace("/postgres?", f"/{name}?")
        await self.administer(f"DROP DATABASE {name} WITH (FORCE)")

    @asynccontextmanager
    async def installation(self) -> AsyncIterator[Engine]:
        async with self.database() as url:
            settings = Settings.scratch(database_url=url, data_dir=self.folder, allow_networks="127.0.0.0/8")
            async with open_engine(settings) as engine:
                yield engine

    async def medians(self, contenders: Mapping[str, Callable[[], Awaitable[float]]]) -> dict[str, float]:
        """Takes turns, starting each round with another, so that a slow minute is nobody's alone."""
        names, runs = list(contenders), {name: [] for name in contenders}
        for turn in range(self.rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                await self.administer("CHECKPOINT")
                runs[name].append(await contenders[name]())
        for name, figures in runs.items():
            print(f"  {name:<44}{statistics.median(figures):>10,.1f}  ({min(figures):,.1f} to {max(figures):,.1f})")
        return {name: statistics.median(figures) for name, figures in runs.items()}


@contextmanager
def open_bench(rounds: int, scale: float) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="risiti-bench-") as folder, embedded.running(Path(folder)) as url:
        yield Bench(Path(folder), url, rounds, scale)


def url_of(engine: Engine) -> str:
    return engine.settings.database_url.get_secret_value()


async def new_tenant(engine: Engine) -> tuple[Caller, str]:
    async with engine.db.transaction() as tx:
        caller = operator_of(await tenants.create(tx, tenants.NewTenant(name="Benchmark"), engine.clock.now()))
        return caller, (await keys.create(tx, caller, keys.NewKey(manage=True), engine.clock.now())).api_key


def mpesa_credentials(shortcode: str = "600100") -> dict[str, str]:
    return {"consumer_key": "key", "consumer_secret": "secret", "passkey": "passkey", "shortcode": shortcode}


@dataclass(frozen=True)
class Running:
    pid: int
    url: str

    @property
    def megabytes(self) -> float:
        return self._memory("VmRSS")

    @property
    def peak_megabytes(self) -> float:
        return self._memory("VmHWM")

    def _memory(self, name: str) -> float:
        return int(re.findall(rf"{name}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) * 1024 / 1e6


def environment(database_url: str, data_dir: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("RISITI_")}
    env |= {"RISITI_DATABASE_URL": database_url, "RISITI_DATA_DIR": str(data_dir)}
    return env | {"RISITI_ALLOW_NETWORKS": "127.0.0.0/8", "RISITI_LOG_LEVEL": "warning"}


def running(engine: Engine, module: str, *args: str) -> AbstractAsyncContextManager[Running]:
    """A process of its own on the engine's database."""
    return running_in(environment(url_of(engine), engine.settings.data_dir), module, *args)


@asynccontextmanager
async def running_in(env: Mapping[str, str], module: str, *args: str) -> AsyncIterator[Running]:
    """It is ready when it prints a line."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", module, *args, env=env, stdout=asyncio.subprocess.PIPE
    )
    try:
        yield Running(process.pid, (await process.stdout.readline()).decode().split()[-1])
    finally:
        process.terminate()
        await process.wait()


async def output(*command: object, env: Mapping[str, str] | None = None) -> str:
    process = await asyncio.create_subprocess_exec(*map(str, command), env=env, stdout=asyncio.subprocess.PIPE)
    said = (await process.communicate())[0].decode()
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed: {said}")
    return said


def p99(samples: list[float]) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[98]


def ratio(what: str, figure: float) -> None:
    print(f"  {what}: {figure:.2f}", flush=True)
