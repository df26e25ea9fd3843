"""The faults, one after another, and the count."""

import asyncio
import itertools
import json
import os
import secrets
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.failover.cluster import MACHINES, Cluster
from benchmarks.failover.load import Load
from risiti.infra.db import Database
from risiti.testing.sandbox.server import open_sandbox

FAULTS = {
    "kill": "The primary's machine dies",
    "partition": "The primary is cut off from everything",
    "split": "The primary is cut off from etcd and the standbys, but not from the nodes",
    "standby": "The synchronous standby's machine dies",
}

_PORTS = (8001, 8002)  # The network is our own, so they are free.
_PATIENCE_SECONDS = 180
_CALM_SECONDS = 10  # Two of Patroni's loops, in which it records the new roles in etcd.
_SETTLE_SECONDS = 60
# A pull finds the money of a lost confirmation, and would hide the loss. So the webhook's own notice must be there.
_BOOKED = """SELECT number FROM receipts JOIN notices ON notices.receipt_id = receipts.id
             WHERE receipts.customer_id IS NOT NULL AND notices.route = 'webhook'"""


class Failed(Exception):
    """The trial cannot go on."""


class Nodes:
    def __init__(self, folder: Path, database_url: str) -> None:
        self.urls = [f"http://127.0.0.1:{port}" for port in _PORTS]
        self._logs = folder / "logs"
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("RISITI_")} | {
            "RISITI_DATABASE_URL": database_url,
            "RISITI_DATA_DIR": str(folder / "risiti"),
            "RISITI_SECRET_KEY": secrets.token_urlsafe(32),
            "RISITI_PUBLIC_URL": self.urls[0],
            "RISITI_ALLOW_NETWORKS": "127.0.0.1/32",
            "RISITI_LOG_LEVEL": "warning",
        }

    async def start(self) -> None:
        self._running = [await self._spawn(f"node{port}", "serve", "--port", str(port)) for port in _PORTS]
        for node in self._running:
            if not await node.stdout.readline():
                raise Failed("A node did not start.")

    async def command(self, *args: str) -> Any:
        printed, _ = await (await self._spawn("commands", *args, "--json")).communicate()
        if not printed:
            raise Failed(f"`risiti {args[0]}` failed: {(self._logs / 'commands.log').read_text()}")
        return json.loads(printed)

    async def _spawn(self, log_name: str, *args: str) -> Process:
        with (self._logs / f"{log_name}.log").open("ab") as log:
            command = (sys.executable, "-m", "risiti", *args)
            return await asyncio.create_subprocess_exec(*command, env=self._environment, stdout=PIPE, stderr=log)


async def run(folder: Path, faults: list[str], asynchronous: bool) -> bool:
    """Whether it passed. It stops nothing that it starts, since all of that ends with this process."""
    passed = False
    try:
        passed = await _run(folder, faults, asynchronous)
    except* Failed as failures:
        print(failures.exceptions[0])
    print("Passed." if passed else "FAILED. With --logs, it keeps what each process said.", flush=True)
    return passed


async def _run(folder: Path, faults: list[str], asynchronous: bool) -> bool:
    async with aiohttp.ClientSession() as http:
        cluster = Cluster(folder, http)
        await cluster.start(asynchronous=asynchronous)
        await _until_whole(cluster, asynchronous)
        nodes = Nodes(folder, cluster.database_url)
        tenant = await nodes.command("tenant", "create", "Failover", "--payouts")
        await nodes.start()
        async with open_sandbox() as sandbox, asyncio.TaskGroup() as tasks:
            load = Load(http, nodes.urls, tenant["api_key"], sandbox.simulators["mpesa"])
            await asyncio.wait_for(load.prepare(), _PATIENCE_SECONDS)
            loading, first_term = tasks.create_task(load.run()), await cluster.etcd_term()
            await _until_payouts_go_on(load)
            print("Seconds without service", flush=True)
            for fault in faults:
                seconds = await _suffer(fault, cluster, load, asynchronous)
                print(f"{seconds:>7.1f}  {FAULTS[fault]}", flush=True)
            load.is_stopping = True
            await asyncio.wait_for(loading, _PATIENCE_SECONDS)
            print(f"Elections in etcd: {await cluster.etcd_term() - first_term}")
            return await _count(cluster, nodes, load)


async def _suffer(fault: str, cluster: Cluster, load: Load, asynchronous: bool) -> float:
    """Returns the seconds without service. The fault is repaired only when service is back without that machine."""
    await asyncio.sleep(_CALM_SECONDS)
    roles = await _until_whole(cluster, asynchronous)
    primary, standby, _ = sorted(roles, key=lambda name: ("primary", "sync", "async").index(roles[name]))
    before = len(load.acknowledged)
    match fault:
        case "kill":
            await cluster.kill(primary)
        case "partition":
            await cluster.cut(primary)
        case "split":
            await cluster.cut(primary, MACHINES)
        case "standby":
            await cluster.kill(standby)

    async def is_replaced() -> bool:
        return fault == "standby" or bool(await cluster.primaries(set(MACHINES) - {primary}))

    await _until("No standby was promoted", is_replaced)
    await _until_payouts_go_on(load)
    await cluster.repair()
    roles = await _until_whole(cluster, asynchronous)
    if fault != "standby" and roles[primary] == "primary":
        raise Failed("The old primary took the lead back.")
    await _until_payouts_go_on(load)
    times = [*list(load.acknowledged.values())[before - 1 :], time.monotonic()]
    return max(later - earlier for earlier, later in itertools.pairwise(times))


async def _until_whole(cluster: Cluster, asynchronous: bool) -> dict[str, str]:
    async def roles_if_whole() -> dict[str, str] | None:
        roles = await cluster.roles()
        return roles if roles and (asynchronous or "sync" in roles.values()) else None

    return await _until("The cluster did not get a primary and two standbys", roles_if_whole)


async def _until_payouts_go_on(load: Load) -> None:
    """Until the provider has received one that is asked for from now on."""
    earlier = len(load.accepted) + 1  # One may be under way.

    async def one_was_sent() -> bool:
        return bool(load.times_sent.keys() & list(load.accepted)[earlier:])

    await _until("Payouts did not go on", one_was_sent)


async def _until(failure: str, check: Callable[[], Awaitable[Any]]) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := await check()):
        if time.monotonic() > deadline:
            raise Failed(f"{failure} in {_PATIENCE_SECONDS} seconds.")
        await asyncio.sleep(1)
    return found


async def _count(cluster: Cluster, nodes: Nodes, load: Load) -> bool:
    async with Database.open(cluster.database_url, 2) as db:
        for _ in range(_SETTLE_SECONDS):
            payouts = {row["id"]: row for row in await db.fetch("SELECT id, status, sends FROM payouts")}
            sent, kept = load.times_sent, {phone: payouts[id] for phone, id in load.accepted.items() if id in payouts}
            unbooked = [phone for phone in sent if phone not in kept or kept[phone]["status"] != "completed"]
            unsent = [phone for phone in kept if phone not in sent]
            # "About to send" was committed, but its worker never heard so. Only a person may send such a payout again.
            in_doubt = [phone for phone in unsent if kept[phone]["sends"] and kept[phone]["status"] == "processing"]
            if not unbooked and unsent == in_doubt:
                break
            await asyncio.sleep(1)
        booked = {row["number"] for row in await db.fetch(_BOOKED)}
    verified = await nodes.command("verify")
    faults = {
        "acknowledged confirmations lost": load.acknowledged.keys() - booked,
        "payouts sent twice": [phone for phone, times in sent.items() if times > 1],
        "accepted payouts forgotten": load.accepted.keys() - kept.keys(),
        "paid payouts not booked": unbooked,
        "payouts neither sent nor in doubt": set(unsent) - set(in_doubt),
        "answers other than a success or a request to try again": load.wrong_answers,
        "invariants broken": [each["invariant"] for each in verified["invariants"] if each["broken"]],
    }
    print(f"{len(load.acknowledged):,} confirmations were acknowledged, and {len(load.accepted):,} payouts accepted.")
    print(f"{len(in_doubt):>7}  payouts not sent, and left in doubt for a person")
    for what, found in faults.items():
        print(f"{len(found):>7}  {what}" + (f", such as {min(found)}" if found else ""))
    return not any(faults.values())
