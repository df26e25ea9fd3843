"""Subscribers renewed a second in a burst, by one process with its worker, beside intake with no subscriptions.

For three seconds wrk sends confirmations of the plan's price over 64 connections, each to any of 20,000 subscribers.
The time runs until the last has bought its period, which is then checked in the database. The same burst goes to as
many customers with no subscriptions, and no worker. On both sides each receipt stores a webhook and none is delivered.
"""

import asyncio
import time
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


async def _measure(bench: Bench, tenants: int, megabytes: list[float], *, renews: bool) -> float:
    customers = max(bench.size(20_000) // tenants, 20)
    async with bench.installation() as engine:
        paybills = Paybills(engine, [await add_paybill(engine, customers) for _ in range(tenants)], customers)
        await hold_webhooks(engine)
        for paybill in paybills.each if renews else ():
            await subscribe(engine, paybill, days_left=5)
        async with running(engine, "risiti", "serve", "--port", "0", *[] if renews else ["--no-worker"]) as server:
            await burst(paybills, server.url, 1)
            rate = await burst(paybills, server.url, max(bench.size(3), 1))
            megabytes.append(server.peak_megabytes)
        await (check_renewed(engine) if renews else paybills.verify())
        return rate


async def run(bench: Bench) -> None:
    megabytes: list[float] = []
    cases = {"one tenant": (bench, 1), "50 tenants": (bench, 50), "slow disk, 50 tenants": (bench.slow_disk(), 50)}
    rates = await bench.medians(
        {
            f"{what}: {case}": partial(_measure, *its, megabytes, renews=what == "Renewed")
            for case, its in cases.items()
            for what in ("Renewed", "Intake")
        }
    )
    print(f"  Risiti peaked at {max(megabytes):.0f} MB")
    for case in cases:
        ratio(f"{case}: renewed to intake", rates[f"Renewed: {case}"] / rates[f"Intake: {case}"])
