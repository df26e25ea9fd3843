"""A shop whose buyers pay by M-Pesa prompt, through one `risiti serve` and the simulator."""

import asyncio
import itertools
import json
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp
import asyncpg
from aiohttp import web

from benchmarks.bench import Bench, Running, environment, output, running_in
from risiti.api.server import bind, local_url
from risiti.testing.sandbox.server import open_sandbox

TODAY = Path(__file__).parents[1] / "src"
_PRICE_MINOR = 100_000


class Shop:
    def __init__(self, server: Running, api: aiohttp.ClientSession, database_url: str) -> None:
        self.server = server
        self.database_url = database_url
        self.waits: list[float] = []
        """For each order that was paid, the seconds from the API call to its `order.paid`."""
        self.connection_id = ""
        self._api = api
        self._numbers = itertools.count()
        self._unpaid: dict[str, asyncio.Event] = {}

    async def post(self, path: str, key: str, **form: object) -> dict:
        async with self._api.post(path, json=form, headers={"Idempotency-Key": key}) as response:
            return json.loads(await response.read())

    async def receive(self, request: web.BaseRequest) -> web.Response:
        if paid := self._unpaid.pop(json.loads(await request.read())["data"]["reference"], None):
            paid.set()
        return web.Response()

    async def sell(self, buyers: int, is_open: Callable[[], bool]) -> None:
        """Each buyer waits for its `order.paid`, and then the next comes, with another phone."""
        form = {"connection": self.connection_id, "amount_minor": _PRICE_MINOR, "currency": "KES"}

        async def buy() -> None:
            while is_open():
                started, number = time.perf_counter(), next(self._numbers)
                paid = self._unpaid[order := f"O{number}"] = asyncio.Event()
                await self.post("/v1/payments", order, **form, order=order, phone=f"070{number:07}")
                await asyncio.wait_for(paid.wait(), 60)
                self.waits.append(time.perf_counter() - started)

        await asyncio.gather(*(buy() for _ in range(buyers)))


@asynccontextmanager
async def open_shop(bench: Bench, source: Path = TODAY) -> AsyncIterator[Shop]:
    """The code in `source` serves it, on a database that it migrates itself. Leaving checks the books."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        mpesa, url = (await enter(open_sandbox())).simulators["mpesa"], await enter(bench.database())
        env = environment(url, bench.folder) | {"PYTHONPATH": str(source)}
        tenant, server = await asyncio.gather(
            output(sys.executable, "-m", "risiti", "tenant", "create", "Shop", "--json", env=env),
            enter(running_in(env, "risiti", "serve", "--port", "0")),
        )
        headers = {"Authorization": f"Bearer {json.loads(tenant)['api_key']}"}
        shop = Shop(server, await enter(aiohttp.ClientSession(server.url, headers=headers, raise_for_status=True)), url)

        listener, runner = bind("127.0.0.1", 0), web.ServerRunner(web.Server(shop.receive, access_log=None))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        await shop.post("/v1/endpoints", "e", url=local_url(listener), types=["order.paid"])

        credentials = mpesa.new_credentials()
        made = await shop.post("/v1/connections", "c", provider="mpesa", credentials=credentials, base_url=mpesa.url)
        mpesa.set_webhook_url(credentials, made["webhook_url"])  # So each payment is also reported as a confirmation.
        shop.connection_id = made["id"]

        yield shop
        await mpesa.until_idle()
        await _require_each_once(url, len(shop.waits), prompts=len(mpesa.charges))


async def _require_each_once(database_url: str, sold: int, prompts: int) -> None:
    connection = await asyncpg.connect(database_url)
    books = await connection.fetchrow(
        """SELECT (SELECT count(*) FROM payments WHERE status = 'completed') AS payments,
                  (SELECT count(*) FROM orders WHERE status = 'paid' AND paid_minor = $1) AS orders,
                  (SELECT count(*) FROM receipts) AS receipts,
                  (SELECT sum(amount_minor) / $1 FROM entries WHERE debit LIKE 'provider:%') AS prices_received,
                  (SELECT count(*) / 2.0 FROM notices WHERE route = 'webhook') AS pairs_of_notices""",
        _PRICE_MINOR,
    )
    await connection.close()
    if {prompts, *books.values()} != {sold}:
        raise RuntimeError(f"{sold} orders were sold, with {prompts} prompts, and the books hold {dict(books)}")
