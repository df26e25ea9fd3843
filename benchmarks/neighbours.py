"""A quiet tenant's p99 from callback to open login, at rest and during another tenant's burst or statement import.

`serve --no-worker` and `worker` are a process each, and both tenants have subscribers and a RADIUS database. Ten
times a second one of the quiet tenant's subscribers, who is cut off, pays. The time runs from sending the confirmation
until the RADIUS database commits the rows that let them in. The cases take turns, and each p99 is over all its rounds.
"""

import asyncio
import io
import itertools
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp

from benchmarks.bench import Bench, p99, ratio, running
from benchmarks.paybills import Paybill, Paybills, add_paybill
from benchmarks.statements import FIRST_ROW, SHORTCODE, post, statement
from benchmarks.subscribers import PRICE, hold_webhooks, subscribe
from risiti.engine import Engine
from risiti.features.access import databases
from risiti.tenants import keys
from risiti.testing.sandbox.radius_tables import RadiusTables, open_radius_tables

_GAP_SECONDS = 0.1
_QUIET_SUBSCRIBERS, _BUSY_SUBSCRIBERS = 5000, 20_000
_STOCK_INDEXES = """
    CREATE INDEX ON radcheck (username, attribute); CREATE INDEX ON radreply (username, attribute);
    CREATE INDEX ON radusergroup (username); CREATE INDEX ON radacct (acctstarttime, username)"""
_TELL_OF_OPEN_LOGINS = """
    CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_notify('open', NEW.username); RETURN NULL; END $$;
    CREATE TRIGGER tell AFTER INSERT OR UPDATE ON radcheck FOR EACH ROW
        WHEN (CASE WHEN NEW.attribute = 'Expiration' THEN NEW.value::bigint > extract(epoch FROM now()) END)
        EXECUTE FUNCTION tell()"""


@dataclass
class Host:
    engine: Engine
    url: str
    http: aiohttp.ClientSession
    """It bears the busy tenant's key."""
    quiet: Paybill
    busy: Paybill
    tables: RadiusTables
    """The quiet tenant's."""
    opened: dict[str, asyncio.Future[float]] = field(default_factory=dict)
    payers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    async def pay(self) -> tuple[str, float]:
        """A login, and the milliseconds until it was open."""
        login = f"C{(number := next(self.payers))}"
        self.opened[login] = asyncio.get_running_loop().create_future()
        body = {
            "TransID": f"QT1A{number:06}",
            "TransTime": f"{datetime.now(UTC).astimezone(FIRST_ROW.tzinfo):%Y%m%d%H%M%S}",
            "TransAmount": f"{PRICE}.00",
            "BusinessShortCode": SHORTCODE,
            "BillRefNumber": login,
        }
        sent_at = time.perf_counter()
        await post(self.http, self.quiet.path, json=body)
        return login, (await asyncio.wait_for(self.opened[login], 60) - sent_at) * 1000

    async def waits_during(self, load: Awaitable[object]) -> list[float]:
        """Nobody waits for the payer before them, so a stall counts against all who meet it."""
        loading, paying = asyncio.ensure_future(load), []
        while not loading.done():
            paying.append(asyncio.create_task(self.pay()))
            await asyncio.wait([loading], timeout=_GAP_SECONDS)
        await loading
        waits = dict(await asyncio.gather(*paying))
        await self._come_to_rest()
        for login in waits:
            if int((await self.tables.attributes(login))["Expiration"]) < time.time() + 29 * 86400:
                raise RuntimeError(f"{login} has paid, and is not let in for the period.")
        return list(waits.values())

    async def _come_to_rest(self) -> None:
        """What is left of the busy tenant's backlog is dropped."""
        due = "status = 'waiting' AND run_at <= now() AND kind <> 'held'"
        while await self.engine.db.fetchval(f"SELECT count(*) FROM jobs WHERE status = 'running' OR ({due})"):
            await self.engine.db.execute(f"DELETE FROM jobs WHERE tenant_id = $1 AND {due}", self.busy.ids["tenant"])
            await asyncio.sleep(0.05)


async def _add_isp(stack: AsyncExitStack, bench: Bench, engine: Engine, size: int) -> tuple[Paybill, RadiusTables]:
    """All its subscribers are cut off, as if each login had been written long ago."""
    paybill = await add_paybill(engine, size)
    await subscribe(engine, paybill, days_left=-1)
    tables = await stack.enter_async_context(open_radius_tables(bench.cluster_url, engine.clock))
    await bench.delay_flushes(tables.name)
    await tables.pool.execute(
        f"""{_STOCK_INDEXES};
            INSERT INTO radcheck (username, attribute, op, value)
            SELECT 'C' || n, attribute, ':=', value FROM generate_series(1, {size}) AS n,
                (VALUES ('Cleartext-Password', 'secret'), ('Expiration', '946684800')) AS pairs(attribute, value);
            INSERT INTO radreply (username, attribute, op, value)
            SELECT 'C' || n, 'Mikrotik-Rate-Limit', ':=', '5000k/10000k' FROM generate_series(1, {size}) AS n;
            ANALYZE radcheck, radreply"""
    )
    await databases.create(engine, paybill.caller, databases.NewRadiusDatabase(**tables.form))
    await engine.db.execute("DELETE FROM jobs WHERE kind = 'radius.sweep'")
    await engine.db.execute(
        """INSERT INTO radius_logins (tenant_id, login, subscription_id, shut_at, rate_limit, awaited)
           SELECT tenant_id, login, id, cut_off_at, '5000k/10000k', '{}' FROM subscriptions WHERE tenant_id = $1""",
        paybill.ids["tenant"],
    )
    return paybill, tables


@asynccontextmanager
async def open_host(bench: Bench) -> AsyncIterator[Host]:
    async with bench.installation() as engine, AsyncExitStack() as stack:
        quiet, tables = await _add_isp(stack, bench, engine, max(bench.size(_QUIET_SUBSCRIBERS), 2000))
        busy, _ = await _add_isp(stack, bench, engine, max(bench.size(_BUSY_SUBSCRIBERS), 2000))
        await hold_webhooks(engine)
        async with engine.db.transaction() as tx:
            key = await keys.create(tx, busy.caller, keys.NewKey(manage=True), engine.clock.now())
        await engine.db.execute("ANALYZE customers, subscriptions, radius_logins")
        await tables.pool.execute(_TELL_OF_OPEN_LOGINS)
        server = await stack.enter_async_context(running(engine, "risiti", "serve", "--port", "0", "--no-worker"))
        await stack.enter_async_context(running(engine, "risiti", "worker"))
        headers = {"Authorization": f"Bearer {key.api_key}"}
        http = await stack.enter_async_context(aiohttp.ClientSession(server.url, headers=headers))
        host = Host(engine, server.url, http, quiet, busy, tables)

        def hear(_connection: object, _pid: int, _channel: str, login: str) -> None:
            if not host.opened[login].done():  # It opens once, and the end may then move by the wait.
                host.opened[login].set_result(time.perf_counter())

        listener = await stack.enter_async_context(tables.pool.acquire())
        await listener.add_listener("open", hear)
        stack.push_async_callback(listener.remove_listener, "open", hear)
        await host.waits_during(asyncio.sleep(1))
        yield host


def loads(bench: Bench, host: Host) -> dict[str, Callable[[], Awaitable[object]]]:
    seconds, rows, files = max(bench.size(7), 1), statement(max(bench.size(12_000), 1000)), itertools.count(1)
    busy = Paybills(host.engine, [host.busy], max(bench.size(_BUSY_SUBSCRIBERS), 2000))

    async def upload() -> None:
        data = io.BytesIO(rows.replace(b"TA1A", b"TA%dB" % next(files)))
        params = {"connection": host.busy.ids["connection"], "since": FIRST_ROW.isoformat()}
        report = await post(host.http, "/v1/statements", params=params, data=data)
        if report["found"]["count"] + report["fees"]["count"] != rows.count(b"TA1A"):
            raise RuntimeError(f"Not every row was booked: {report}")

    return {
        "at rest": lambda: asyncio.sleep(seconds),
        "during a burst": lambda: busy.hammer(host.url, seconds, shillings=PRICE),
        "during an import": upload,
    }


async def run(bench: Bench) -> None:
    for disk, its_bench in (("", bench), ("slow disk: ", bench.slow_disk())):
        waits: dict[str, list[float]] = {}
        async with open_host(its_bench) as host:
            for case, load in list(loads(bench, host).items()) * bench.rounds:
                waits.setdefault(case, []).extend(await host.waits_during(load()))
        for case, each in waits.items():
            figures = f"median {statistics.median(each):,.0f} ms, p99 {p99(each):,.0f} ms, of {len(each)}"
            print(f"  {disk + case:<32}{figures}")
        at_rest = p99(waits.pop("at rest"))
        for case, each in waits.items():
            ratio(f"{disk}{case} to at rest", p99(each) / at_rest)
