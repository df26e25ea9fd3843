"""One drill, from an empty folder to the count."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

import aiohttp

from risiti.testing.drill import recovery
from risiti.testing.drill.audit import Findings, audit
from risiti.testing.drill.clerk import Clerk
from risiti.testing.drill.faults import Fault, Faults
from risiti.testing.drill.merchant import Merchant
from risiti.testing.drill.network import Network
from risiti.testing.drill.outage import Door, open_door
from risiti.testing.drill.site import Site, open_site
from risiti.testing.drill.traffic import STANDBY, Traffic
from risiti.testing.drill.treasurer import Treasurer
from risiti.testing.sandbox.server import open_sandbox

Progress = Callable[[str, int], None]
"""Told the stage, and how many payments were just made."""

_MOST_UNDER_WAY = 200  # Requests and callbacks. Payers wait for the engine, so memory stays bounded.
_REFUNDS_EVERY = 50  # Payments.
_FAILOVER_EVERY, _FEWEST_FAILOVERS = 20, 12  # A short run has them more often, so that some meet the outage.


@dataclass(frozen=True, slots=True)
class Outcome:
    seconds: float
    findings: Findings
    mix: dict[str, int]
    kills: dict[str, int]
    harm: dict[str, int]
    had_redis: bool
    first_heard_by: dict[str, int]
    open_reviews: dict[str, int]
    logged_errors: dict[str, int]
    broken_invariants: list[str]

    @property
    def passed(self) -> bool:
        found = self.findings
        faults = (found.lost, found.doubled, found.sent_twice, found.unfulfilled, found.forgotten, found.misapplied)
        return not (self.broken_invariants or any(each.count for each in (*faults, found.unbalanced, found.refused)))


async def drill(folder: Path, payments: int, kills: int, seed: int, progress: Progress) -> Outcome:
    started = time.monotonic()
    async with (
        open_sandbox(seed=seed) as sandbox,
        # Apart from the others, so that it has none of their bad spells.
        open_sandbox(seed=seed + 1) as steady,
        open_door(sandbox.simulators["mpesa"].url) as door,
        # Callback URLs need one fixed address. The network then takes each to a server that is alive.
        open_site(folder, public_url=sandbox.url) as site,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()) as http,
        asyncio.TaskGroup() as tasks,
    ):
        await site.start_redis()
        tenant = await site.command("tenant", "create", "Drill", "--payouts")
        async with asyncio.TaskGroup() as starting:
            for start in (site.start_server, site.start_server, site.start_worker):
                starting.create_task(start())
        network = Network(site, http, tasks, Random(f"{seed} network"))
        merchant = Merchant(network, tenant["api_key"])
        traffic = Traffic(merchant, sandbox, Random(f"{seed} traffic"))
        faults = Faults(site, network, traffic, Random(f"{seed} faults"))
        clerk, schedule = Clerk(merchant, Random(f"{seed} clerk")), faults.schedule(kills)
        treasurer = Treasurer(traffic)
        standby = steady.simulators["kopokopo"]
        async with merchant.listening(), network.carrying_for([*sandbox.simulators.values(), standby]):
            await traffic.open_for_business(payments)
            await traffic.prepare_failover(sandbox.simulators["mpesa"], door.url, standby)
            await treasurer.prepare()
            await clerk.prepare(traffic.plan_id, rounds=len(schedule) - 1)  # The last fault meets only corrections.
            # M-Pesa's payouts go one at a time until a result has proved the initiator's password.
            await traffic.pay_out_every_way()
            # In a short run, the faults may keep every later one from reaching its first choice.
            await traffic.sale_with_failover()
            await recovery.drain(site, network, traffic)

            network.is_calm = False
            spells = tasks.create_task(faults.vary_providers(Random(f"{seed} providers")))
            await _trade(traffic, clerk, treasurer, network, door, payments, schedule, progress)
            network.is_calm = True
            spells.cancel()

            progress("Draining", 0)
            await recovery.drain(site, network, traffic)
            treasurer.settle_the_rest()
            progress("Pulling", 0)
            await asyncio.gather(recovery.pull(traffic), recovery.ask_about_the_rest(site, traffic))
            progress("Importing", 0)
            await recovery.import_statements(traffic)
            await treasurer.close_the_books()
            await recovery.drain(site, network, traffic)

            progress("Counting", 0)
            findings = await audit(site, traffic, clerk, treasurer, network.acknowledged)
            network.harm["prompts failed over"] = len(traffic.connections[STANDBY].simulator.charges)
        verified = await site.command("verify")
        return Outcome(
            seconds=round(time.monotonic() - started, 1),
            findings=findings,
            mix=dict((traffic.made + clerk.made).most_common()),
            kills=dict(faults.kills),
            harm=dict(sorted(network.harm.items())),
            had_redis=bool(site.redis_program),
            first_heard_by=await _counts(site, "route", "receipts WHERE merged_into IS NULL"),
            open_reviews=await _counts(site, "kind", "reviews WHERE status = 'open'"),
            logged_errors=dict(site.logged_errors().most_common(10)),
            broken_invariants=[each["invariant"] for each in verified["invariants"] if each["broken"]],
        )


async def _trade(
    traffic: Traffic,
    clerk: Clerk,
    treasurer: Treasurer,
    network: Network,
    door: Door,
    payments: int,
    faults: list[Fault],
    progress: Progress,
) -> None:
    """Faults are spread evenly among the payments, which never run ahead of them.

    The door to the first choice of provider is shut for the middle third of them.
    """
    serials, failover_every = count(), min(max(payments // _FEWEST_FAILOVERS, 1), _FAILOVER_EVERY)
    under_way: set[asyncio.Task[object]] = set()

    def start(work: list[Coroutine[Any, Any, object]]) -> None:
        for each in work:
            under_way.add(task := tasks.create_task(each))
            task.add_done_callback(under_way.discard)

    async def pay(how_many: int) -> None:
        for done in range(how_many):
            while len(under_way) + network.callbacks_under_way >= _MOST_UNDER_WAY:
                await asyncio.sleep(0.01)
            if (serial := next(serials)) * 3 // payments == 1:
                door.shut()
            else:
                await door.open()
            start(traffic.next_payment())
            if serial % failover_every == 0:
                start([traffic.sale_with_failover()])
            if done % _REFUNDS_EVERY == 0:
                start(traffic.due_refunds())
            progress("Paying", 1)
            await asyncio.sleep(0)

    async with asyncio.TaskGroup() as tasks:
        for turn, fault in enumerate(faults):
            share = payments * (turn + 1) // len(faults) - payments * turn // len(faults)
            await pay(share // 4)  # So that the fault finds work in flight.
            treasurer.next_round()
            striking = [tasks.create_task(each) for each in (*clerk.next_round(), _strike(fault))]
            await pay(share - share // 4)
            await asyncio.wait(striking)
        await door.open()
        start(traffic.due_refunds())


async def _strike(fault: Fault) -> None:
    await asyncio.sleep(0.02)  # Time for the first requests to reach a server.
    await fault()


async def _counts(site: Site, column: str, source: str) -> dict[str, int]:
    rows = await site.rows(f"SELECT {column}, count(*) FROM {source} GROUP BY 1 ORDER BY 2 DESC")
    return {row[column]: row["count"] for row in rows}
