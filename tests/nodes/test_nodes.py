"""Several nodes on one database: directly, through PgBouncer, across a failover and across an upgrade."""

import asyncio
import itertools
import signal
from contextlib import asynccontextmanager

import aiohttp
import pytest

from risiti.api import shedding
from risiti.features.operations import holds, outages
from risiti.infra.db import Database
from risiti.infra.db.migrate import migrate, shipped
from tests.support import bodies
from tests.support.helpers import eventually
from tests.support.money_out import payout_form
from tests.support.redis import running_redis
from tests.support.servers import ask, open_servers, url_at
from tests.support.world import open_world

NODE = ("serve", "--port", 0, "--no-worker")


@pytest.fixture
async def servers(postgresql):
    async with open_servers() as servers:
        yield servers


async def test_the_servers_stop_even_in_a_background_job(postgresql):
    before = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    try:
        async with asyncio.timeout(60), open_servers() as servers:
            port = await servers.pgbouncer(await servers.primary())
    finally:
        signal.signal(signal.SIGQUIT, before)

    assert await ask(port, "SELECT true") is None


class Load:
    """Confirmations that are each sent once, as Daraja sends them, through a proxy that skips a closed node."""

    def __init__(self, connection, nodes):
        self.connection, self.nodes, self.answers, self.numbers = connection, nodes, {}, itertools.count(1_000_000)

    @property
    def acknowledged(self):
        return {code for code, status in self.answers.items() if status == 200}

    async def carry_on_for(self, count):
        goal = len(self.acknowledged) + count
        await eventually(lambda: len(self.acknowledged) >= goal, 60)

    async def _send(self, number):
        code = f"UAA{number}"
        for node in self.nodes[:: 1 if number % 2 else -1]:
            try:
                reply = await self.connection.hook(
                    bodies.confirmation(code, 10, "AB102", self.connection.account), server=node.url
                )
            except aiohttp.ClientConnectionError:
                continue
            return code, reply.status
        return code, None

    @asynccontextmanager
    async def running(self):
        stop = asyncio.Event()

        async def keep_sending():
            while not stop.is_set():
                self.answers.update([await self._send(next(self.numbers))])
                await asyncio.sleep(0.02)

        async with asyncio.TaskGroup() as senders:
            for _ in range(4):
                senders.create_task(keep_sending())
            await self.carry_on_for(30)
            yield
            stop.set()


@pytest.mark.parametrize("route", ["direct", "pgbouncer"])
async def test_two_nodes_and_two_workers_do_each_thing_once(servers, tmp_path, route):
    port = await servers.primary()
    url = url_at(await servers.pgbouncer(port) if route == "pgbouncer" else port)
    async with (
        running_redis(tmp_path) as redis,
        open_world(worker=False, database_url=url, redis_url=redis.url, data_dir=tmp_path) as world,
    ):
        assert world.db.pooled == (route == "pgbouncer")
        nodes = await asyncio.gather(*(world.process(*command) for command in [NODE, NODE, ["worker"], ["worker"]]))
        merchant = await world.merchant()
        callers = [merchant.via(node.url) for node in nodes[:2]]
        connection = await callers[0].connect("mpesa")
        await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": ["order.paid", "payout.completed"]})
        connection.simulator.plan.payer, connection.simulator.plan.copies = "pays", 2

        await asyncio.gather(
            *(
                each.post("/v1/payments", connection.form(order=f"O{n}"), key=f"k{n}")
                for n in range(15)
                for each in callers
            ),
            *(each.post("/v1/payouts", payout_form(connection), key="out") for each in callers),
        )
        await eventually(lambda: len(world.shop.events()) >= 16)
        await world.until_idle()

        assert (len(connection.charges), len(connection.money), len(await merchant.all("receipts"))) == (15, 16, 16)
        assert sorted(event["type"] for event in world.shop.events()) == ["order.paid"] * 15 + ["payout.completed"]


async def test_promoting_a_standby_that_lagged_holds_a_payout_whose_sending_it_never_saw(servers, tmp_path):
    primary = await servers.primary()
    standby = await servers.synchronous_standby(primary)
    await ask(primary, "ALTER SYSTEM RESET synchronous_standby_names")
    await ask(primary, "SELECT pg_reload_conf()")
    async with open_world(database_url=url_at(primary, standby), data_dir=tmp_path) as world:
        merchant = await world.merchant()
        mpesa = await merchant.connect("mpesa")
        written = await outages.beat(world.engine)
        await eventually(lambda: ask(standby, "SELECT count(*) FROM service"))
        await ask(standby, "ALTER SYSTEM SET primary_conninfo = ''")
        await ask(standby, "SELECT pg_reload_conf()")
        await eventually(lambda: ask(primary, "SELECT count(*) = 0 FROM pg_stat_replication"))
        await merchant.post("/v1/payouts", payout_form(mpesa), key="out")
        await eventually(lambda: mpesa.money)
        written = await outages.beat(world.engine, written)
        assert await holds.every(world.engine) == []

        await servers.crash(primary)
        assert await ask(standby, "SELECT pg_promote()")
        await outages.beat(world.engine, written)

        (hold,) = await holds.every(world.engine)
        assert (hold.tenant, await merchant.all("payouts")) == (merchant.tenant.id, [])
        await outages.beat(world.engine, written)  # As another node that had written as much.
        assert (await holds.every(world.engine))[0].restored_at == hold.restored_at


async def test_promoting_a_synchronous_standby_loses_no_acknowledged_notice(servers, tmp_path):
    primary = await servers.primary()
    standby = await servers.synchronous_standby(primary)
    async with open_world(database_url=url_at(primary, standby), data_dir=tmp_path) as world:
        merchant = await world.merchant()
        connection, _ = await merchant.connect("mpesa"), await merchant.customer("AB102")
        load = Load(connection, await asyncio.gather(world.process(*NODE), world.process(*NODE)))

        async with load.running():
            await servers.crash(primary)
            await eventually(lambda: 503 in load.answers.values())
            assert await ask(standby, "SELECT pg_promote()")
            await load.carry_on_for(30)

        assert set(load.answers.values()) == {200, 503}
        assert await holds.every(world.engine) == []
        assert load.acknowledged <= {receipt["number"] for receipt in await merchant.all("receipts")}


UPGRADE = {
    "9998_columns.sql": "ALTER TABLE receipts ADD newer text; ALTER TABLE connections ADD newer text;",
    "9999_index.sql": "-- concurrently\nDROP INDEX CONCURRENTLY IF EXISTS newer;\n"
    "CREATE INDEX CONCURRENTLY newer ON receipts (tenant_id, payer_name);\n",
}


async def test_a_rolling_upgrade_under_load_drops_no_callback(world, merchant, mpesa):
    customer = await merchant.customer("AB102")
    load = Load(mpesa, await asyncio.gather(world.process(*NODE), world.process(*NODE)))

    async with load.running(), Database.open(world.settings["database_url"]) as newer:
        async with (
            world.db.transaction() as report
        ):  # A long reader, behind which the migration must not jam the table.
            await report.execute("SELECT count(*) FROM receipts")
            migrating = asyncio.gather(*(migrate(newer, shipped() | UPGRADE) for _ in load.nodes))
            await eventually(lambda: world.db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            await load.carry_on_for(10)
            assert not migrating.done()
        assert sorted(await migrating) == [[], list(UPGRADE)]
        for index, node in enumerate(list(load.nodes)):
            await load.carry_on_for(10)
            assert await node.stop() == 0
            load.nodes[index] = await world.process(*NODE)

    assert set(load.answers.values()) == {200}
    assert await merchant.credit(customer) == 1000 * len(load.answers)
    assert await world.db.fetchval("SELECT indisvalid FROM pg_index WHERE indexrelid = 'newer'::regclass")


async def test_a_stopping_node_answers_the_requests_under_way(world, merchant, mpesa):
    node, mpesa.simulator.plan.reply_seconds = await world.process(), 1
    paying = asyncio.create_task(merchant.via(node.url).post("/v1/payments", mpesa.form()))
    await eventually(lambda: mpesa.charges)

    assert await node.stop() == 0

    assert (await paying)["provider_reference"] == mpesa.charges[0].id


@pytest.mark.settings(worker=False)
async def test_at_overload_api_calls_are_shed_and_notices_are_not(world, merchant, mpesa, monkeypatch):
    monkeypatch.setattr(shedding, "MAX_WAITING_FOR_DATABASE", 5)
    customer = await merchant.customer("AB102")

    async with world.db.transaction() as jam:
        await jam.execute("LOCK TABLE api_keys")
        stuck = []
        while world.db.waiting < 5:
            stuck.append(asyncio.create_task(merchant.request("GET", "/v1/orders")))
            await asyncio.sleep(0.01)
        shed = await merchant.request("GET", "/v1/orders")
        notice = asyncio.create_task(mpesa.confirm("UAA1000001", 400, "AB102"))
        await eventually(lambda: world.db.waiting > 5)

    await asyncio.gather(notice, *stuck)
    assert (shed.status, shed.json["type"], shed.headers["Retry-After"]) == (503, "urn:risiti:overloaded", "1")
    assert await merchant.credit(customer) == 40_000
