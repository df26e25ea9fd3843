"""Whole payments a second, from the API call to the delivered `order.paid`, beside the released commit.

64 buyers each pay for an order by M-Pesa prompt through one `risiti serve`, and wait for its `order.paid`. The
simulator pays at once and reports each payment twice. Counting starts once the first polls have come due and
the tables have been analysed, and the run fails unless the books hold each payment once.
"""

import asyncio
import io
import os
import statistics
import subprocess
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import asyncpg

from benchmarks.bench import Bench, ratio
from benchmarks.shop import TODAY, Shop, open_shop
from risiti.books.rules.payment_states import FIRST_POLL

RELEASE = "57a0a19"
_BUYERS = 64
_SECONDS = 4


async def run(bench: Bench) -> None:
    sources = {"today": TODAY, RELEASE: _unpack_release(bench.folder / RELEASE)}
    for disk, on in (("", bench), (", slow disk", bench.slow_disk())):
        costs = defaultdict(list)
        rates = await on.medians({name + disk: partial(_rate, on, code, costs[name]) for name, code in sources.items()})
        for name, runs in costs.items():
            server, database, load, kilobytes = map(statistics.median, zip(*runs, strict=True))
            print(
                f"  {name}{disk}, ms of CPU a payment: server {server:.2f}, PostgreSQL {database:.2f}, "
                f"buyers and simulator {load:.2f} ({load / (server + database + load):.0%}); {kilobytes:.1f} kB of disk"
            )
        ratio(f"today to {RELEASE}{disk}", rates["today" + disk] / rates[RELEASE + disk])


def _unpack_release(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "-C", TODAY.parent, "archive", "--format=zip", RELEASE, "src"])
    with ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
    return folder / "src"


async def _rate(bench: Bench, source: Path, costs: list[list[float]]) -> float:
    """Adds to `costs` what one payment took, as `_spent` divides it."""
    async with open_shop(bench, source) as shop:
        is_open = True
        selling = asyncio.create_task(shop.sell(_BUYERS, lambda: is_open))
        warm_up_seconds = FIRST_POLL.total_seconds() * min(bench.scale, 1)
        await asyncio.wait([selling], timeout=warm_up_seconds * 0.7)
        # As autovacuum would a few seconds later. Until then, PostgreSQL keeps the plans that it made for empty tables.
        await _ask(shop, "ANALYZE")
        await asyncio.wait([selling], timeout=warm_up_seconds * 0.3)
        before, earlier, started = await _spent(shop), len(shop.waits), time.perf_counter()
        await asyncio.wait([selling], timeout=bench.size(_SECONDS))
        while len(shop.waits) == earlier and not selling.done():
            await asyncio.sleep(0.1)
        sold, seconds, after = len(shop.waits) - earlier, time.perf_counter() - started, await _spent(shop)
        is_open = False
        await selling
    costs.append([(end - start) / sold for start, end in zip(before, after, strict=True)])
    return sold / seconds


async def _ask(shop: Shop, statement: str) -> list[asyncpg.Record]:
    connection = await asyncpg.connect(shop.database_url)
    rows = await connection.fetch(statement)
    await connection.close()
    return rows


async def _spent(shop: Shop) -> list[float]:
    """So far: the milliseconds of CPU of the server, its connections' backends and this process, and kB of disk."""
    backends = await _ask(shop, "SELECT pid FROM pg_stat_activity WHERE application_name = 'risiti'")
    seconds = _cpu_of(shop.server.pid), sum(_cpu_of(row["pid"]) for row in backends), _cpu_of(os.getpid())
    ((size,),) = await _ask(shop, "SELECT pg_database_size(current_database())")
    return [*(each * 1000 for each in seconds), size / 1000]


def _cpu_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
