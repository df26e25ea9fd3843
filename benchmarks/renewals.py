"""Subscribers renewed a second in a burst, by one process with its worker, beside intake with no subscriptions.

For two seconds wrk sends confirmations of the plan's price over 64 connections, each to any of 20,000 subscribers.
The time runs until the last has bought its period, which is then checked in the database. The same burst goes to as
many customers with no subscriptions, and no worker. On both sides each receipt stores a webhook and none is delivered.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from benchmarks.bench import Bench, ratio, running
from benchmarks.paybills import Paybills, add_paybill
from benchmarks.subscribers import PRICE, check_renewed, hold_webhooks, subscribe
from risiti.features.subscriptions.model import RECEIPT_JOB

_IS_BUSY = f"""SELECT EXISTS (SELECT FROM jobs WHERE status = 'running' AND kind = '{RECEIPT_JOB}') OR EXISTS (
    SELECT FROM tenants, LATERAL (SELECT FROM jobs WHERE status = 'waiting' AND tenant_id = tenants.id
        AND kind = '{RECEIPT_JOB}' ORDER BY lane, run_at LIMIT 1) AS head)"""


async def burst(paybills: Paybills, url: str, seconds: int) -> float:
    """Confirmations a second, until none has a job left."""
    started = time.perf_counter()
    run = await paybills.hammer(url, seconds, shillings=PRICE)
    async with asyncio.timeout(120):
        while await paybills.engine.db.fetchval(_IS_BUSY):
            await asyncio.sleep(0.02)
    return run.answered / (time.perf_counter() - started)


@asynccontextmanager
async def _serving(bench: Bench, tenants: int, *, renews: bool) -> AsyncIterator[Callable[[], Awaitable[float]]]:
    """Gives a function that times one burst. What the bursts did is checked on leaving."""
    customers = max(bench.size(20_000) // tenants, 20)
    async with bench.installation() as engine:
        paybills = Paybills(engine, [await add_paybill(engine, customers) for _ in range(tenants)], customers)
        await hold_webhooks(engine)
        for paybill in paybills.each if renews else ():
            await subscribe(engine, paybill, days_left=5)
        async with running(engine, "risiti", "serve", "--port", "0", *[] if renews else ["--no-worker"]) as server:
            await burst(paybills, server.url, 1)
            yield partial(burst, paybills, server.url, max(bench.size(2), 1))
            if renews:
                print(f"  With its worker, Risiti peaked at {server.peak_megabytes:.0f} MB")
        await (check_renewed(engine) if renews else paybills.verify())


async def run(bench: Bench) -> None:
    for disk, its_bench in (("", bench), ("slow disk, ", bench.slow_disk())):
        for tenants, who in ((1, "one tenant"), (50, "50 tenants")):
            async with (
                _serving(its_bench, tenants, renews=True) as renewals,
                _serving(its_bench, tenants, renews=False) as intake,
            ):
                contenders = {f"Renewed: {disk}{who}": renewals, f"Intake: {disk}{who}": intake}
                renewed, taken_in = (await bench.medians(contenders)).values()
            ratio(f"{disk}{who}: renewed to intake", renewed / taken_in)
