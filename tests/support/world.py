"""One installation on its own database, with a server on a real socket, a worker and the simulators."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import aiohttp

from risiti.api import server
from risiti.api.app import create_app
from risiti.app import handlers, verify, working
from risiti.common.clock import Clock
from risiti.engine import open_engine
from risiti.features.messages import alerts
from risiti.infra.settings import Settings
from risiti.tenants import keys, tenants
from risiti.tenants.keys import operator_of
from risiti.testing.sandbox.server import open_sandbox
from tests.support import contract
from tests.support.helpers import eventually
from tests.support.merchant import Merchant
from tests.support.processes import Process, risiti


class World:
    def __init__(self, stack, settings, engine, sandbox, http):
        self.stack, self.settings, self.engine, self.sandbox, self.http = stack, settings, engine, sandbox, http
        self.db, self.clock, self.url, self.shop = engine.db, engine.clock, settings["public_url"], sandbox.shop
        self.worker = None
        self.books_must_verify = True

    async def merchant(self, *, live=False, payouts=True, **more):
        form = tenants.NewTenant(name="A business", mode="live" if live else "test", **more)
        async with self.db.transaction() as tx:
            tenant = await tenants.create(tx, form, self.clock.now())
            first = keys.NewKey(payouts=payouts, manage=True)
            key = await keys.create(tx, operator_of(tenant), first, self.clock.now())
        return Merchant(self, tenant, key.api_key, self.url)

    async def process(self, *args, **settings):
        """Another process of this installation. It keeps real time, whatever `advance` has done here."""
        process = await Process.start(*(args or ("serve", "--port", 0)), **self.settings | settings)
        self.stack.push_async_callback(process.kill)
        return process

    async def command(self, *args, **settings):
        return await risiti(*args, **self.settings | settings)

    async def advance(self, **by):
        """Moves the clock, and lets the jobs that fall due run."""
        await self.until_idle()
        self.clock.advance(timedelta(**by))
        await self.until_idle()

    async def advance_to(self, hour):
        """Moves the clock to the next time that it is this hour in Nairobi, since some messages wait for daytime."""
        now = self.clock.now().astimezone(ZoneInfo("Africa/Nairobi"))
        await self.advance(seconds=(now.replace(hour=hour, minute=0, second=0) - now).seconds)

    async def until_idle(self):
        """Waits until no callback is under way and no job is due."""

        async def quiet():
            await self.sandbox.until_idle()
            if self.worker is None:
                return True
            self.worker.wake()
            busy = "SELECT kind FROM jobs WHERE status = 'running' OR (status = 'waiting' AND run_at <= $1)"
            return self._job_kinds.isdisjoint(row["kind"] for row in await self.db.fetch(busy, self.clock.now()))

        await eventually(quiet)
        await eventually(quiet)  # The last job may have caused a callback.

    @cached_property
    def _job_kinds(self):
        return set(handlers(self.engine))

    async def broken(self):
        return {result.invariant: result.examples for result in await verify(self.db) if result.broken}


@asynccontextmanager
async def open_simulators(clock):
    async with open_sandbox(clock=clock, seed=1) as sandbox:
        for simulator in sandbox.simulators.values():
            simulator.plan.payer = "waits"
        yield sandbox


@asynccontextmanager
async def open_world(*, worker=True, port=0, clock=None, sandbox=None, **settings):
    listener = server.bind("127.0.0.1", port)
    settings = {"public_url": server.local_url(listener), "allow_networks": "127.0.0.0/8", **settings}
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(open_engine(Settings.scratch(**settings), clock or Clock()))
        # These may be an earlier release's, and they keep the shape that they had.
        earlier_events = [row["id"] for row in await engine.db.fetch("SELECT id FROM events")]
        await stack.enter_async_context(server.serving(create_app(engine), listener))
        running = await stack.enter_async_context(working(engine)) if worker else None
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        sandbox = sandbox or await stack.enter_async_context(open_simulators(engine.clock))
        world = World(stack, settings, engine, sandbox, http)
        world.worker = running
        yield world
        if world.books_must_verify:
            assert await world.broken() == {}
            assert await contract.stored_event_misfits(world.db, but=earlier_events) == []
            # Users can subscribe to, or filter by, only what this list names.
            assert {row["kind"] for row in await world.db.fetch("SELECT DISTINCT kind FROM alerts")} <= {*alerts.KINDS}
