"""Webhooks booked a second by one process, for one tenant and for many, beside an ORM and pgbench."""

import re
from functools import partial

from benchmarks.bench import Bench, output, ratio, running, url_of
from benchmarks.paybills import Paybills, open_paybills
from risiti.infra.db import programs

_TABLES = ("receipts", "receipt_keys", "entries", "notices", "events", "jobs")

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


async def _store(paybills: Paybills, count: int) -> None:
    db = paybills.engine.db
    for start in range(0, count, 50_000):
        source = f"(SELECT n, 1 + n % 1000 AS c FROM generate_series({start + 1}, {min(start + 50_000, count)}) n) s"
        at = f"now() - ({count} - n) * interval '30 seconds'"
        await db.execute(_ROWS.format(source=source, at=at, status="done", **paybills.each[0].ids))
    await db.execute("VACUUM ANALYZE")


async def _serve(paybills: Paybills, seconds: int, notes: list[tuple[float, float]]) -> float:
    async with running(paybills.engine, "risiti", "serve", "--port", "0", "--no-worker") as server:
        await paybills.hammer(server.url, 2)
        run = await paybills.hammer(server.url, seconds)
        notes.append((run.p99_ms, server.peak_megabytes))
    return run.rate


async def _orm(bench: Bench, seconds: int) -> float:
    async with open_paybills(bench) as paybills, running(paybills.engine, "benchmarks.orm_app") as server:
        paths = ["/" + "/".join(paybills.each[0].ids.values())]
        await paybills.hammer(server.url, 2, paths)
        return (await paybills.hammer(server.url, seconds, paths)).rate


async def _pgbench(bench: Bench, seconds: int, *, bare: bool) -> float:
    async with open_paybills(bench) as paybills:
        for table in _TABLES if bare else ():
            key = "key, leg" if table == "receipt_keys" else "id"
            await paybills.engine.db.execute(
                f"""ALTER TABLE {table} RENAME TO full_{table};
                    CREATE TABLE {table} (LIKE full_{table} INCLUDING DEFAULTS, PRIMARY KEY (tenant_id, {key}))"""
            )
        rows = _ROWS.format(source="(SELECT :c::int AS c) s", at="now()", status="waiting", **paybills.each[0].ids)
        script = bench.folder / "payment.sql"
        script.write_text("\\set c random(1, 1000)\n" + rows)
        options = "-n", "-c16", "-j1", "-Mprepared", f"-T{seconds}", "-f", script
        said = await output(programs.find() / "pgbench", *options, url_of(paybills.engine))
        return float(re.findall(r"tps = ([\d.]+)", said)[0])


async def run(bench: Bench) -> None:
    seconds, notes, slow = max(bench.size(5), 2), [], bench.slow_disk()
    most, stored = max(bench.size(1000), 51), bench.size(1_000_000)

    async def risiti(bench: Bench, tenants: int) -> float:
        async with open_paybills(bench, tenants) as paybills:
            rate = await _serve(paybills, seconds, notes)
            await paybills.verify()
            return rate

    async with open_paybills(bench) as full:
        await _store(full, stored)
        contenders = {
            "One tenant": partial(risiti, bench, 1),
            "50 tenants": partial(risiti, bench, 50),
            f"{most:,} tenants": partial(risiti, bench, most),
            f"One tenant, {stored:,} receipts stored": partial(_serve, full, seconds, notes),
            "FastAPI with the SQLAlchemy ORM": partial(_orm, bench, seconds),
            "pgbench, bare tables": partial(_pgbench, bench, seconds, bare=True),
            "pgbench, Risiti's tables": partial(_pgbench, bench, seconds, bare=False),
            "Slow disk: one tenant": partial(risiti, slow, 1),
            "Slow disk: 50 tenants": partial(risiti, slow, 50),
            f"Slow disk: {most:,} tenants": partial(risiti, slow, most),
            "Slow disk: the ORM": partial(_orm, slow, seconds),
            "Slow disk: pgbench, bare tables": partial(_pgbench, slow, seconds, bare=True),
        }
        one, fifty, many, when_full, orm, bare, own, *on_slow_disk = (await bench.medians(contenders)).values()
    waits, megabytes = zip(*notes, strict=True)
    print(f"  Risiti's p99 was {min(waits):.0f} to {max(waits):.0f} ms, and it peaked at {max(megabytes):.0f} MB")
    ratio("full to empty", when_full / one)
    ratio("pgbench, Risiti's tables to bare ones", own / bare)
    _compare("", most, one, fifty, many, orm, bare)
    _compare("slow disk: ", most, *on_slow_disk)


def _compare(disk: str, most: int, one: float, fifty: float, many: float, orm: float, bare: float) -> None:
    ratio(f"{disk}50 tenants to one", fifty / one)
    ratio(f"{disk}{most:,} tenants to one", many / one)
    ratio(f"{disk}one tenant to the ORM", one / orm)
    ratio(f"{disk}one tenant to pgbench on bare tables", one / bare)
