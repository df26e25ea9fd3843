"""How long a month's reports take on ten times the stored receipts.

Both installations have 20,000 receipts in every month, from the same 10,000 subscribers: one for 5 months, the other
for 50. No month is closed. The reports are of the last month, fetched over HTTP from a `risiti serve` of each.
"""

import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date, timedelta

import aiohttp

from benchmarks.bench import Bench, Running, new_tenant, ratio, running
from risiti.engine import Engine
from risiti.features.reports import dating
from risiti.features.reports.scope import today
from risiti.tenants.connections import NewConnection
from risiti.tenants.tenants import Tenant

MONTHS = 5, 50
A_MONTH = 20_000

# $1 is the tenant, $2 its connection, $3 the first day of this month, $4 the months before it, and $5 each one's
# receipts. Each customer pays twice a month, for 15 days of one of five plans. One payment in ten has a fee.
# One in 700 is followed by a settlement.
PAID = """
    WITH paid AS (
        SELECT n, lpad(to_hex(n), 24, '0') AS key, 'cus_' || lpad(to_hex(n % ($5::int / 2)), 25, '0') AS customer_id,
               'provider:' || $2::text AS provider, 100000 * (1 + n % 5) AS minor, (n % 10 = 0)::int * 1500 AS fee,
               ($3::date - make_interval(months => $4::int - n / $5) + interval '28 days' * (n % $5) / $5)
                   AT TIME ZONE 'Africa/Nairobi' AS at
        FROM generate_series(0, $4::int * $5::int - 1) AS n)"""
FILL = [
    """INSERT INTO customers (tenant_id, id, account_number, account_key, name, enabled, version, created_at)
       SELECT $1, customer_id, 'AC' || n, 'AC' || n, 'Customer ' || n, true, 1, at FROM paid WHERE n < $5 / 2""",
    """INSERT INTO plans (tenant_id, id, name, amount_minor, currency, period, reminders, enabled, version, created_at)
       SELECT $1, 'pln_' || n, 'Plan ' || n, minor, 'KES', 'P15D', '{}', true, 1, at FROM paid WHERE n < 5""",
    """INSERT INTO receipts (tenant_id, id, connection_id, leg, direction, number, amount_minor, fee_minor,
                             surcharge_minor, currency, occurred_at, occurred_until, route, customer_id, version,
                             created_at)
       SELECT $1, 'rct_' || key, $2, 'in', 'in', 'UA' || lpad(n::text, 8, '0'), minor, fee, 0, 'KES', at, at,
              'webhook', customer_id, 1, at FROM paid""",
    """INSERT INTO entries (tenant_id, id, debit, credit, amount_minor, currency, memo, receipt_id, cause_id,
                            created_at)
       SELECT $1, 'ent_' || key || line, debit, credit, amount_minor, 'KES', memo, receipt_id, cause_id, at
       FROM paid, LATERAL (VALUES
           (1, provider, 'customer:' || customer_id, minor, 'credit', 'rct_' || key, NULL),
           (2, 'customer:' || customer_id, 'service', minor, 'period', NULL, NULL),
           (3, 'fees', provider, fee, 'fee', 'rct_' || key, NULL),
           (4, 'transit:' || $2, provider, (n % 700 = 699)::int * 200000000, 'settlement', NULL, 'stl_' || key),
           (5, 'bank', 'transit:' || $2, (n % 700 = 699)::int * 200000000, 'arrived', NULL, 'stl_' || key)
       ) AS lines(line, debit, credit, amount_minor, memo, receipt_id, cause_id) WHERE amount_minor > 0""",
    """INSERT INTO undated_sales (tenant_id, plan_id, currency, sold_minor, earned_minor, starts_at, ends_at,
                                  created_at)
       SELECT $1, 'pln_' || n % 5, 'KES', minor, minor, at, at + interval '15 days', at FROM paid""",
]

# Each sheet, and the fewest lines that show it to have done its work, given a month's receipts.
SHEETS = {
    "trial-balance": lambda receipts: 4,
    "providers": lambda receipts: 1,
    "sales": lambda receipts: 5,
    "customer-balances": lambda receipts: receipts // 2,
    "settlements": lambda receipts: receipts // 700 * 2,
    "statement&customer=AC7": lambda receipts: 4,
    "ledger": lambda receipts: 2 * receipts,
    "receipts": lambda receipts: receipts,
    "journal": lambda receipts: 2 * receipts,
}


async def fill(engine: Engine, months: int, receipts: int) -> tuple[Tenant, str]:
    """The rows are written in SQL, as an upgrade would find them. The real code then dates them."""
    db, (caller, key) = engine.db, await new_tenant(engine)
    # Risiti never calls a bank, so neither does the server's worker.
    credentials = {"preset": "coop", "account_number": "1100000001", "username": "bank", "password": "agreed"}
    form = NewConnection(provider="bank", credentials=credentials)
    connection, start = await engine.connections.create(caller, form), time.perf_counter()
    async with db.transaction() as tx:
        await tx.execute("SET LOCAL session_replication_role = replica")  # Foreign keys are not checked.
        for statement in FILL:
            this_month = today(caller.tenant, engine.clock.now()).replace(day=1)
            await tx.execute(PAID + statement, caller.tenant.id, connection.id, this_month, months, receipts)
        await tx.execute("INSERT INTO undated_entries SELECT tenant_id, id FROM entries")
    filled = time.perf_counter()
    await dating.catch_up(db, caller.tenant)
    took = f"filled in {filled - start:.0f} s, and dated in {time.perf_counter() - filled:.0f} s"
    print(f"  {months * receipts:,} receipts were {took}", flush=True)
    await db.execute("VACUUM ANALYZE")
    return caller.tenant, key


class Installation:
    def __init__(self, server: Running, http: aiohttp.ClientSession, until: date) -> None:
        self._server, self._http = server, http
        self._month = f"since={(until - timedelta(1)).replace(day=1)}&until={until}"

    async def milliseconds(self, sheet: str, format: str, fewest_lines: int) -> float:
        name, _, more = sheet.partition("&")
        path, start = f"/v1/exports/{name}?{self._month}&format={format}&{more}".rstrip("&"), time.perf_counter()
        async with self._http.get(path, raise_for_status=True) as response:
            body = await response.read()
        elapsed = time.perf_counter() - start
        if format == "csv" and body.count(b"\n") <= fewest_lines:
            raise RuntimeError(f"{sheet} has too few lines")
        return elapsed * 1000

    @property
    def peak_megabytes(self) -> float:
        return self._server.peak_megabytes


@asynccontextmanager
async def installation(bench: Bench, months: int, receipts: int) -> AsyncIterator[Installation]:
    async with bench.installation() as engine:
        tenant, key = await fill(engine, months, receipts)
        async with (
            running(engine, "risiti", "serve", "--port", "0") as server,
            aiohttp.ClientSession(server.url, headers={"Authorization": f"Bearer {key}"}) as http,
        ):
            yield Installation(server, http, today(tenant, engine.clock.now()).replace(day=1))


async def run(bench: Bench) -> None:
    receipts, ratios = max(bench.size(A_MONTH), 100), []
    async with installation(bench, MONTHS[0], receipts) as small, installation(bench, MONTHS[1], receipts) as large:
        print(f"  {'median ms':<30} {MONTHS[0] * receipts:>10,} {MONTHS[1] * receipts:>10,}  ratio")
        for sheet, format in [*((each, "csv") for each in SHEETS), ("customer-balances", "xlsx"), ("ledger", "xlsx")]:
            pairs, start = [], time.perf_counter()
            # The first pair warms up. A quick report is run more often, since its time varies more.
            while len(pairs) <= bench.rounds or time.perf_counter() - start < 2 * bench.scale:
                pairs.append(
                    [await each.milliseconds(sheet, format, SHEETS[sheet](receipts)) for each in (small, large)]
                )
            few, many = map(statistics.median, zip(*pairs[1:], strict=True))
            ratios.append(many / few)
            print(
                f"  {sheet.partition('&')[0] + '.' + format:<30} {few:>10.1f} {many:>10.1f} {ratios[-1]:>6.2f}",
                flush=True,
            )
        print(f"  The server peaked at {large.peak_megabytes:.0f} MB")
    ratio("the worst ratio", max(ratios))
