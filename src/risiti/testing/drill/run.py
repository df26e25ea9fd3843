"""One drill, from an empty folder to the count."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from random import Random

import aiohttp

from risiti.testing.drill import mix, records, recovery
from risiti.testing.drill.audit import audit
from risiti.testing.drill.bills import Bills
from risiti.testing.drill.business import TENANTS
from risiti.testing.drill.clerk import Clerk
from risiti.testing.drill.clock_jump import ClockJump
from risiti.testing.drill.disputes import Disputes
from risiti.testing.drill.failover import Failover
from risiti.testing.drill.faults import Faults
from risiti.testing.drill.fence import Fence
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import Isp
from risiti.testing.drill.logins import Logins
from risiti.testing.drill.messages import Messages
from risiti.testing.drill.network import Network
from risiti.testing.drill.parts import Drill, Fault, Part, Work
from risiti.testing.drill.restore import Restore
from risiti.testing.drill.reversals import Reversals
from risiti.testing.drill.silence import Silence
from risiti.testing.drill.site import Site, open_site, until
from risiti.testing.drill.treasurer import Treasurer
from risiti.testing.sandbox.server import open_sandbox

Progress = Callable[[str, int], None]
"""Told the stage, and how many payments were just made."""

PARTS: tuple[type[Part], ...] = (
    Restore,  # Before any other tenant exists.
    Fence,
    Failover,
    Clerk,
    Isp,  # The next five follow its subscribers, or add their own.
    Messages,
    Bills,
    Disputes,
    Reversals,
    Logins,  # After every part that adds a subscriber.
    ClockJump,
    Silence,
    Treasurer,  # After every part that adds a connection, or that takes money after the faults.
)

_MOST_UNDER_WAY = 200  # Requests and callbacks. Payers wait for the engine, so memory stays bounded.
_REFUNDS_EVERY = 50  # Payments.
# On few cores the two servers outrun the one worker. Between faults, payers wait for it too, so its backlog is bounded.
_MOST_JOBS_DUE, _CATCHING_UP_SECONDS = 2000, 60
_BEYOND_BACKLOG = "SELECT FROM jobs WHERE status = 'waiting' AND run_at <= now() OFFSET $1 LIMIT 1"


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
        faults = (each.count for each in self.findings.by_name().values() if each.is_fault)
        return not (self.broken_invariants or any(faults))


async def drill(folder: Path, payments: int, kills: int, seed: int, progress: Progress) -> Outcome:
    started = time.monotonic()
    async with (
        open_sandbox(seed=seed) as sandbox,
        # Callback URLs need one fixed address. The network then takes each to a server that is alive.
        open_site(folder, public_url=sandbox.url, payments=payments) as site,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()) as http,
        asyncio.TaskGroup() as tasks,
        AsyncExitStack() as exits,
    ):
        network = Network(site, http, tasks, Random(f"{seed} network"))
        await exits.enter_async_context(network.carrying_for(sandbox.simulators.values()))
        run = Drill(
            site=site,
            network=network,
            sandbox=sandbox,
            businesses=[],
            payments=payments,
            kills=kills,
            seed=seed,
            exits=exits,
            made=Counter(),
        )
        exits.callback(records.write_simulators, run)
        faults = Faults(run)
        parts = run.parts = [faults, *(kind(run) for kind in PARTS)]
        await _open(run)
        schedule = [fault for part in parts for fault in part.faults()]
        Random(f"{seed} faults").shuffle(schedule)
        run.rounds = len(schedule)
        for part in parts:
            await part.prepare()
        # M-Pesa's payouts go one at a time until a result has proved the initiator's password.
        await asyncio.gather(*(business.pay_out_every_way() for business in run.businesses))
        await run.drain()

        network.is_calm = False
        spells = tasks.create_task(faults.vary_providers())
        await _trade(run, parts, schedule, progress)
        network.is_calm = True
        spells.cancel()
        for part in parts:
            part.end_faults()

        await _recover(run, parts, progress)

        _begin("Counting", run, progress)
        review_kinds = [kind for part in parts for kind in part.review_kinds]
        findings = await audit(site, run.all_businesses, network.acknowledged, review_kinds)
        for part in parts:
            await part.audit(findings)
        _count_crashes(site, findings)
        records.write_findings(folder, findings)
        findings.shorten()
        verified = await site.command("verify")
        return Outcome(
            seconds=round(time.monotonic() - started, 1),
            findings=findings,
            mix=dict(run.made.most_common()),
            kills=dict(faults.kills),
            harm=dict(sorted(network.harm.items())),
            had_redis=bool(site.redis_program),
            first_heard_by=await _counts(site, "route", "receipts WHERE merged_into IS NULL"),
            open_reviews=await _counts(site, "kind", "reviews WHERE status = 'open'"),
            logged_errors=dict(Counter(each["event"] for each in site.errors()).most_common()),
            broken_invariants=[each["invariant"] for each in verified["invariants"] if each["broken"]],
        )


async def _open(run: Drill) -> None:
    """Starts the engine, and a business for each tenant."""
    site = run.site
    await site.start_redis()
    async with asyncio.TaskGroup() as starting:
        for start in (site.start_server, site.start_server, site.start_worker):
            starting.create_task(start())
    for part in run.parts:
        await part.before_opening()
    run.businesses += [await run.new_business(name) for name in TENANTS]
    await asyncio.gather(*(business.open(run.payments // len(TENANTS)) for business in run.businesses))


async def _trade(run: Drill, parts: list[Part], faults: list[Fault], progress: Progress) -> None:
    """Faults are spread evenly among the payments, which never run ahead of them."""
    serials, ways = count(), mix.ways_to_pay(Random(f"{run.seed} mix"))
    under_way: set[asyncio.Task[object]] = set()

    def start(work: list[Work]) -> None:
        for each in work:
            under_way.add(task := tasks.create_task(each))
            task.add_done_callback(under_way.discard)

    def refund() -> None:
        for business in run.businesses:
            start(business.due_refunds())

    async def worker_keeps_up() -> bool:
        return not await run.site.rows(_BEYOND_BACKLOG, _MOST_JOBS_DUE)

    async def pay(how_many: int) -> None:
        for done in range(how_many):
            while len(under_way) + run.network.callbacks_under_way >= _MOST_UNDER_WAY:
                await asyncio.sleep(0.01)
            serial = next(serials)
            start(run.businesses[serial % len(run.businesses)].pay(*next(ways)))
            for part in parts:
                start(part.with_payment(serial))
            if done % _REFUNDS_EVERY == 0:
                refund()
            progress("Paying", 1)
            await asyncio.sleep(0)

    async with asyncio.TaskGroup() as tasks:
        for turn, fault in enumerate(faults):
            share = run.payments * (turn + 1) // len(faults) - run.payments * turn // len(faults)
            await pay(share // 4)  # So that the fault finds work in flight.
            alongside = [work for part in parts for work in part.next_round()]
            striking = [tasks.create_task(each) for each in (*alongside, _strike(run, fault))]
            await pay(share - share // 4)
            await asyncio.wait(striking)
            await until(worker_keeps_up, _CATCHING_UP_SECONDS, pause_seconds=0.25)
        refund()


async def _recover(run: Drill, parts: list[Part], progress: Progress) -> None:
    _begin("Draining", run, progress)
    await run.drain()
    for part in parts:
        await part.after_faults()
    await run.drain()
    _begin("Pulling", run, progress)
    site, businesses = run.site, run.all_businesses
    await asyncio.gather(
        *map(recovery.pull, businesses), *(recovery.ask_about_payments(site, each) for each in businesses)
    )
    await run.drain()
    await asyncio.gather(*(refund for business in businesses for refund in business.due_refunds()))
    await recovery.hurry_payouts(site)
    await run.drain()
    _begin("Importing", run, progress)
    await asyncio.gather(*map(recovery.import_statements, businesses))
    await asyncio.gather(*(recovery.ask_about_payouts(site, each) for each in businesses))
    for part in parts:
        await part.recover()
    await run.drain()


async def _strike(run: Drill, fault: Fault) -> None:
    await asyncio.sleep(0.02)  # Time for the first requests to reach a server.
    name = fault.__name__.strip("_").replace("_", " ")
    run.site.note(f"Begins: {name}")
    await fault()
    run.site.note(f"Ends: {name}")


def _begin(stage: str, run: Drill, progress: Progress) -> None:
    run.site.note(stage)
    progress(stage, 0)


def _count_crashes(site: Site, findings: Findings) -> None:
    """The engine expects every fault that the drill makes, and logs none of them with a traceback."""
    for entry in site.errors():
        if traceback := entry.get("exception"):
            unindented = [line for line in traceback.splitlines() if re.match(r"[\w.]+(: |$)", line)]
            error = next((line for line in reversed(unindented) if not line.partition(":")[0].isupper()), "")
            findings.crashed.add(f"{entry['event']} at {entry['timestamp']}: {error}")


async def _counts(site: Site, column: str, source: str) -> dict[str, int]:
    rows = await site.rows(f"SELECT {column}, count(*) FROM {source} GROUP BY 1 ORDER BY 2 DESC")
    return {row[column]: row["count"] for row in rows}
