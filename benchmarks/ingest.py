"""Webhooks booked a second: 1,000 customers, 64 connections, one process, six rows each."""

import itertools
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.bench import Bench, judge, new_tenant, output, running, url_of
from risiti.books.store.invariants import verify
from risiti.engine import Engine
from risiti.features.webhooks import endpoints
from risiti.infra.db import programs
from risiti.tenants.connections import NewConnection

_NOWHERE = "http://127.0.0.1:9"  # No worker runs, so nothing is ever sent there.
_runs = itertools.count(1)

# One payment's six rows in one statement, for each row of `{source}`, which gives a new id `u` and a customer `c`.
_ROWS = """
WITH new AS MATERIALIZED (
    SELECT to_hex((extract(epoch FROM clock_timestamp()) * 1e6)::bigint) || left(md5(random()::text), 12) AS u,
           'U' || upper(left(md5(random()::text), 14)) AS code, 'cus_' || c AS customer, {at} AS at FROM {source}),
receipt AS (
    INSERT INTO receipts (tenant_id, id, connection_id, leg, direction, number, network, network_code, shortcode,
        amount_minor, fee_minor, surcharge_minor, currency, account_reference, payer_name, payer_phone, occurred_at,
        occurred_until, route, customer_id, version, created_at)
    SELECT '{tenant}', 'rct_' || u, '{connection}', 'in', 'in', code, 'mpesa', code, '600100', 100000, 0, 0, 'KES',
        'C1', 'PAYER', '2547 ***** 001', at, at, 'webhook', customer, 1, at FROM new),
key AS (INSERT INTO receipt_keys SELECT '{tenant}', 'in', concat('mpesa', chr(58), code), 'rct_' || u, true FROM new),
entry AS (
    INSERT INTO entries SELECT '{tenant}', 'ent_' || u, concat('provider', chr(58), '{connection}'),
        concat('customer', chr(58), customer), 100000, 'KES', 'credit', 'rct_' || u, NULL, at FROM new),
notice AS (
    INSERT INTO notices (tenant_id, id, connection_id, route, kind, body, outcome, receipt_id, news, actor, created_at)
    SELECT '{tenant}', 'ntc_' || u, '{connection}', 'webhook', 'c2b_confirmation', repeat('x', 310)::bytea, 'booked',
        'rct_' || u, true, 'mpesa', at FROM new),
event AS (
    INSERT INTO events SELECT '{tenant}', 'evt_' || u, 'receipt.recorded', 'rct_' || u, to_json(repeat('x', 600)), at
    FROM new)
INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, payload, status, run_at, created_at)
SELECT '{tenant}', 'job_' || u, 'webhook.deliver', '{endpoint}', 'evt_' || u, '{{}}', '{status}', at, at FROM new;
"""


@dataclass(frozen=True)
class Paybill:
    engine: Engine
    ids: dict[str, str]
    path: str

    async def receipts(self) -> int:
        return await self.engine.db.fetchval("SELECT count(*) FROM receipts")


@asynccontextmanager
async def paybill(bench: Bench, stored: int = 0) -> AsyncIterator[Paybill]:
    async with bench.installation() as engine:
        caller, _ = await new_tenant(engine)
        credentials = dict.fromkeys(("consumer_key", "consumer_secret", "passkey"), "unused") | {"shortcode": "600100"}
        form = NewConnection(provider="mpesa", credentials=credentials, base_url=_NOWHERE)
        connection = await engine.connections.create(caller, form)
        endpoint = await endpoints.create(engine, caller, endpoints.NewEndpoint(url=_NOWHERE))
        await engine.db.execute(
            """INSERT INTO customers (tenant_id, id, account_number, account_key, name, enabled, version, created_at)
               SELECT $1, 'cus_' || c, 'C' || c, 'C' || c, 'Customer', true, 1, now()
               FROM generate_series(1, 1000) AS c""",
            caller.tenant.id,
        )
        ids = {"tenant": caller.tenant.id, "connection": connection.id, "endpoint": endpoint.id}
        for start in range(0, stored, 50_000):
            source = (
                f"(SELECT n, 1 + n % 1000 AS c FROM generate_series({start + 1}, {min(start + 50_000, stored)}) n) s"
            )
            at = f"now() - ({stored} - n) * interval '30 seconds'"
            await engine.db.execute(_ROWS.format(source=source, at=at, status="done", **ids))
        if stored:
            await engine.db.execute("VACUUM ANALYZE")
        yield Paybill(engine, ids, urlsplit(connection.webhook_url).path)


async def hammer(url: str, seconds: int) -> tuple[int, float, float]:
    """How many were answered, how many a second, and the 99th percentile in milliseconds."""
    script = Path(__file__).with_name("confirmations.lua")
    said = await output("wrk", "-t1", "-c64", f"-d{seconds}s", "--timeout", "20s", "-s", script, url, "--", next(_runs))
    answered, microseconds, slow, errors = map(int, said.partition("RESULT")[2].split())
    if errors:
        raise RuntimeError(f"{errors} requests failed:\n{said}")
    return answered, answered / microseconds * 1e6, slow / 1000


async def run(bench: Bench) -> bool:
    seconds, waits = bench.size(5), []

    async def serve(books: Paybill, path: str, *command: str) -> tuple[float, float]:
        async with running(books.engine, *command) as server:
            await hammer(server.url + path, 1)
            before = await books.receipts()
            answered, rate, slow = await hammer(server.url + path, seconds)
            if await books.receipts() - before < answered:
                raise RuntimeError("A webhook was answered and not booked.")
        return rate, slow

    async def risiti(books: Paybill) -> float:
        rate, slow = await serve(books, books.path, "risiti", "serve", "--port", "0", "--no-worker")
        waits.append(slow)
        return rate

    async def risiti_when_empty() -> float:
        async with paybill(bench) as books:
            rate = await risiti(books)
            if broken := [result for result in await verify(books.engine.db) if result.broken]:
                raise RuntimeError(f"The books do not verify: {broken}")
            return rate

    async def orm() -> float:
        async with paybill(bench) as books:
            return (await serve(books, "/" + "/".join(books.ids.values()), "benchmarks.orm_app"))[0]

    async def pgbench() -> float:
        async with paybill(bench) as books:
            script = bench.folder / "payment.sql"
            rows = _ROWS.format(source="(SELECT :c::int AS c) s", at="now()", status="waiting", **books.ids)
            script.write_text("\\set c random(1, 1000)\n" + rows)
            options = "-n", "-c16", "-j1", "-Mprepared", f"-T{seconds}", "-f", script
            said = await output(programs.find() / "pgbench", *options, url_of(books.engine))
            return float(re.findall(r"tps = ([\d.]+)", said)[0])

    stored = bench.size(1_000_000)
    async with AsyncExitStack() as stack:
        full = await stack.enter_async_context(paybill(bench, stored))
        contenders = {
            "Risiti": risiti_when_empty,
            f"Risiti, {stored:,} receipts stored": lambda: risiti(full),
            "FastAPI with the SQLAlchemy ORM": orm,
            "pgbench, 16 clients": pgbench,
        }
        ours, when_full, by_orm, by_pgbench = (await bench.medians(contenders)).values()
    print(f"  Risiti's p99 was {min(waits):.0f} to {max(waits):.0f} ms")
    return all(
        [
            judge("Risiti to the ORM", ours / by_orm, at_least=8),
            judge("Risiti to pgbench", ours / by_pgbench, at_least=0.5),
            judge("full to empty", when_full / ours, at_least=0.8),
        ]
    )
