"""Whole payments, from the API call to the delivered `order.paid`, for ten minutes through one `risiti serve`."""

import asyncio
import statistics
import time

from benchmarks.bench import Bench, p99, ratio
from benchmarks.shop import open_shop

_BUYERS = 32


async def run(bench: Bench) -> None:
    seconds, megabytes = bench.size(600), []
    async with open_shop(bench) as shop:
        until = time.perf_counter() + seconds

        def is_open() -> bool:
            return time.perf_counter() < until

        async def watch() -> None:
            while is_open():
                await asyncio.sleep(seconds / 100)
                megabytes.append(shop.server.megabytes)

        await asyncio.gather(watch(), shop.sell(_BUYERS, is_open))
    waits, tenth = shop.waits, max(len(megabytes) // 10, 1)
    early, late = statistics.median(megabytes[tenth : 2 * tenth]), statistics.median(megabytes[-tenth:])
    print(f"  {len(waits):,} payments by {_BUYERS} buyers in {seconds} s: {len(waits) / seconds:.0f} a second")
    print(f"  median {statistics.median(waits) * 1000:.0f} ms, p99 {p99(waits) * 1000:.0f} ms")
    print(f"  {early:.0f} MB in the second tenth of the run, {late:.0f} MB in the last")
    ratio("memory, late to early", late / early)
