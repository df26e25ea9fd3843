"""Whole payments, from the API call to the delivered `order.paid`, for ten minutes through one `risiti serve`."""

import asyncio
import itertools
import json
import statistics
import time

import aiohttp
from aiohttp import web

from benchmarks.bench import Bench, new_tenant, p99, ratio, running
from risiti.api.server import bind, local_url
from risiti.testing.sandbox.server import open_sandbox

_BUYERS = 32


async def run(bench: Bench) -> None:
    seconds, orders = bench.size(600), itertools.count()
    paid: dict[str, asyncio.Event] = {}
    waits, megabytes = [], []

    async def shop(request: web.BaseRequest) -> web.Response:
        if waiting := paid.pop(json.loads(await request.read())["data"]["reference"], None):
            waiting.set()
        return web.Response()

    listener, runner = bind("127.0.0.1", 0), web.ServerRunner(web.Server(shop, access_log=None))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    async with (
        open_sandbox() as sandbox,
        bench.installation() as engine,
        running(engine, "risiti", "serve", "--port", "0") as server,
    ):
        headers, mpesa = {"Authorization": f"Bearer {(await new_tenant(engine))[1]}"}, sandbox.simulators["mpesa"]
        async with aiohttp.ClientSession(server.url, headers=headers, raise_for_status=True) as api:

            async def post(path: str, key: str, **form: object) -> dict:
                async with api.post(path, json=form, headers={"Idempotency-Key": key}) as response:
                    return await response.json()

            credentials = mpesa.new_credentials()
            connection = await post(
                "/v1/connections", "c", provider="mpesa", credentials=credentials, base_url=mpesa.url
            )
            mpesa.set_webhook_url(credentials, connection["webhook_url"])
            await post("/v1/endpoints", "e", url=local_url(listener), types=["order.paid"])
            form = {"connection": connection["id"], "amount_minor": 100_000, "currency": "KES", "phone": "0700000001"}
            until = time.perf_counter() + seconds

            async def buyer() -> None:
                while (started := time.perf_counter()) < until:
                    order = f"O{next(orders)}"
                    delivered = paid[order] = asyncio.Event()
                    await post("/v1/payments", order, **form, order=order)
                    await asyncio.wait_for(delivered.wait(), 60)
                    waits.append(time.perf_counter() - started)

            async def watch() -> None:
                while time.perf_counter() < until:
                    await asyncio.sleep(seconds / 100)
                    megabytes.append(server.megabytes)

            await asyncio.gather(watch(), *(buyer() for _ in range(_BUYERS)))
            await mpesa.until_idle()
    await runner.cleanup()
    tenth = max(len(megabytes) // 10, 1)
    early, late = statistics.median(megabytes[tenth : 2 * tenth]), statistics.median(megabytes[-tenth:])
    print(f"  {len(waits):,} payments by {_BUYERS} buyers in {seconds} s: {len(waits) / seconds:.0f} a second")
    print(f"  median {statistics.median(waits) * 1000:.0f} ms, p99 {p99(waits) * 1000:.0f} ms")
    print(f"  {early:.0f} MB in the second tenth of the run, {late:.0f} MB in the last")
    ratio("memory, late to early", late / early)
