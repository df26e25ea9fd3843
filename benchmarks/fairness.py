"""A quiet tenant's commit-to-delivery p99 in milliseconds, with and without 100,000 webhooks due for another."""

import asyncio
import time
from functools import partial

from aiohttp import web

from benchmarks.bench import Bench, new_tenant, p99, ratio, running
from risiti.api.server import bind, local_url
from risiti.features.webhooks import endpoints
from risiti.outbox import Event, publish

_SHOP_SECONDS = 0.02  # What a merchant's server takes to answer.


async def _measure(bench: Bench, backlog: int) -> float:
    arrived: dict[str, float] = {}

    async def shop(request: web.Request) -> web.Response:
        if request.path == "/quiet":
            arrived[request.headers["webhook-id"]] = time.perf_counter()
        await asyncio.sleep(_SHOP_SECONDS)
        return web.Response()

    listener, runner = bind("127.0.0.1", 0), web.ServerRunner(web.Server(shop, access_log=None))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    async with bench.installation() as engine:
        tenant_ids = {}
        for name in ("busy", "quiet"):
            caller, _ = await new_tenant(engine)
            await endpoints.create(engine, caller, endpoints.NewEndpoint(url=f"{local_url(listener)}/{name}"))
            tenant_ids[name] = caller.tenant.id

        def event(name: str) -> Event:
            return Event(tenant_ids[name], "order.paid", "ord_1", {"padding": "x" * 500}, engine.clock.now())

        await publish(engine.db, [event("busy") for _ in range(backlog)])
        await engine.db.execute("VACUUM ANALYZE")
        committed = {}
        async with running(engine, "risiti", "worker"):
            await asyncio.sleep(1)
            for _ in range(max(bench.size(400), 20)):
                sent = event("quiet")
                async with engine.db.transaction() as tx:
                    await publish(tx, [sent])
                committed[sent.id] = time.perf_counter()
                await asyncio.sleep(0.025)
            async with asyncio.timeout(60):
                while len(arrived) < len(committed):
                    await asyncio.sleep(0.01)
            if backlog and not await engine.db.fetchval("SELECT count(*) FROM jobs WHERE status = 'waiting'"):
                raise RuntimeError("The backlog ran out before the measurement did.")
    await runner.cleanup()
    return p99([(arrived[id] - at) * 1000 for id, at in committed.items()])


async def run(bench: Bench) -> None:
    backlog = max(bench.size(100_000), 10_000)
    contenders = {"No backlog": partial(_measure, bench, 0), f"{backlog:,} due": partial(_measure, bench, backlog)}
    calm, busy = (await bench.medians(contenders)).values()
    ratio("with the backlog to without", busy / calm)
