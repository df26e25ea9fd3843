"""How long search, lists and the overview take on ten times the receipts.

Each size gets an installation of its own on scratch data. Customers, payments, orders and reviews grow with the
receipts, and all of them fall in the same 90 days. Pages are fetched over HTTP, from the two sizes in turn.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import aiohttp

from benchmarks.bench import Bench, mpesa_credentials, ratio
from risiti.api import server
from risiti.api.app import create_app
from risiti.engine import Engine, open_engine
from risiti.infra.settings import Settings
from risiti.tenants import sessions, staff, tenants
from risiti.tenants.connections import NewConnection
from risiti.tenants.keys import operator_of

RUNS = 31
A_MONTH_AGO = datetime.now(UTC).date() - timedelta(30)
WARM_UPS = 8  # PostgreSQL may change a prepared statement's plan at its sixth run.

# In these, n counts rows, $1 is the tenant, $2 the number of receipts and $3 the connection.
# A customer has 20 receipts. One receipt in 50 is a stray, and one in 5 paid a request for an order.
CUSTOMER = "(n % ($2 / 20))"
WHEN = "(now() - interval '90 days' * (1 - n::float / $2))"
KEY = "lpad(to_hex(n), 25, '0')"
OWNER = f"'cus_' || lpad(to_hex({CUSTOMER}), 25, '0')"
PHONE = f"'25470' || lpad({CUSTOMER}::text, 7, '0')"
NAME = f"'First' || chr(65 + {CUSTOMER} % 26) || chr(65 + {CUSTOMER} / 26 % 8)"
CODE = "'UA' || lpad(n::text, 8, '0')"
SERIES = "generate_series(0, $2::int - 1) AS n WHERE $3::text IS NOT NULL"
FILL = [
    f"""INSERT INTO customers (tenant_id, id, account_number, account_key, name, phone, enabled, version, created_at)
        SELECT $1, 'cus_' || {KEY}, 'AC' || n, 'AC' || n, {NAME} || ' Last' || chr(65 + n % 23) || chr(65 + n % 19),
               '+' || {PHONE}, true, 1, now()
        FROM {SERIES} AND n < $2 / 20""",
    f"""INSERT INTO orders (tenant_id, id, reference, reference_key, customer_id, amount_minor, paid_minor, currency,
                            status, metadata, version, created_at)
        SELECT $1, 'ord_' || {KEY}, 'INV-' || n, 'INV' || n, {OWNER}, 100000, 100000, 'KES',
               CASE WHEN n < 200 THEN 'reversed' ELSE 'paid' END, '{{}}', 1, {WHEN}
        FROM {SERIES} AND n % 5 = 1""",
    f"""INSERT INTO payments (tenant_id, id, connection_id, idempotency_key, request_hash, reference, customer_id,
                              amount_minor, currency, phone, status, outcome_unknown, late, metadata, version,
                              created_at)
        SELECT $1, 'pay_' || {KEY}, $3, n, '', 'WEB-' || n, {OWNER}, 100000, 'KES', '+' || {PHONE}, 'processing',
               false, false, '{{}}', 1, {WHEN}
        FROM {SERIES} AND n % 5 = 1""",
    """UPDATE payments SET status = CASE WHEN reference ~ '^WEB-1?..?$' THEN 'held' ELSE 'completed' END
       WHERE tenant_id = $1 AND connection_id = $3 AND $2::int > 0""",
    f"""INSERT INTO receipts (tenant_id, id, connection_id, leg, direction, number, network, network_code, amount_minor,
                              fee_minor, surcharge_minor, currency, account_reference, payer_name, payer_phone,
                              payer_key, occurred_at, occurred_until, route, customer_id, version, created_at)
        SELECT $1, 'rct_' || {KEY}, $3, leg, leg, {CODE}, 'mpesa', {CODE}, 5000 + n % 997 * 100, 0, 0, 'KES',
               CASE WHEN n % 50 = 0 THEN 'TYPO' || n ELSE 'AC' || {CUSTOMER} END, upper({NAME}),
               '2547 ***** ' || right({PHONE}, 3),
               CASE WHEN n % 3 = 0 THEN 'phone:' || encode(sha256(({PHONE})::bytea), 'hex') END, {WHEN}, {WHEN},
               CASE WHEN n % 97 = 0 THEN 'listing' ELSE 'webhook' END, CASE WHEN n % 50 > 0 THEN {OWNER} END, 1, {WHEN}
        FROM (SELECT n, CASE WHEN n BETWEEN 1 AND 40 THEN 'out' ELSE 'in' END AS leg FROM {SERIES}) AS each""",
    f"INSERT INTO receipt_keys SELECT $1, 'in', 'mpesa:' || {CODE}, 'rct_' || {KEY}, true FROM {SERIES}",
    """INSERT INTO tallies (tenant_id, at, measure, connection_id, currency, count, amount_minor)
       SELECT $1, date_trunc('hour', occurred_at), CASE route WHEN 'listing' THEN 'recovered' ELSE 'collected' END, $3,
              'KES', count(*), sum(amount_minor)
       FROM receipts WHERE tenant_id = $1 AND connection_id = $3 AND leg = 'in' AND $2::int > 0 GROUP BY 2, 3""",
    """INSERT INTO tallies (tenant_id, at, measure, currency, count, amount_minor)
       SELECT $1, date_trunc('hour', created_at), measure, 'KES', count(*), sum(amount_minor) FROM (
           SELECT created_at, 'order.' || status AS measure, amount_minor FROM orders
           UNION ALL SELECT created_at, 'payment.' || status, amount_minor FROM payments) AS each
       WHERE $2::int > 0 AND $3::text IS NOT NULL GROUP BY 2, 3""",
    f"""INSERT INTO entries (tenant_id, id, debit, credit, amount_minor, currency, memo, receipt_id, created_at)
        SELECT $1, 'ent_' || {KEY}, 'provider:' || $3,
               CASE WHEN n % 50 = 0 THEN 'suspense' ELSE 'customer:' || {OWNER} END,
               5000 + n % 997 * 100, 'KES', 'credit', 'rct_' || {KEY}, {WHEN}
        FROM {SERIES}""",
    f"""INSERT INTO notices (tenant_id, id, connection_id, route, kind, body, outcome, receipt_id, news, actor,
                             created_at)
        SELECT $1, 'ntc_' || {KEY} || copy, $3, 'webhook', 'confirmation', '', (ARRAY['booked', 'duplicate'])[copy],
               'rct_' || {KEY}, true, 'mpesa', {WHEN}
        FROM generate_series(1, 2) AS copy, {SERIES} AND (copy = 1 OR n % 10 = 0)""",
    f"""INSERT INTO reviews (tenant_id, id, kind, subject, status, summary, receipt_id, amount_minor, currency, version,
                             created_at)
        SELECT $1, 'rev_' || {KEY}, 'unmatched', 'rct_' || {KEY}, 'open', 'A stray.', 'rct_' || {KEY}, 5000, 'KES',
               1, {WHEN}
        FROM {SERIES} AND n % 50 = 0""",
]

# Each page, and words that show it to have done its work. Rare states are on the oldest rows, the last to be reached.
PAGES = {
    "overview": ("", "Collected in 30 days"),
    "overview, 90 days": ("?days=90", "Collected in 90 days"),
    "search: code, to its timeline": ("/search?q=ua00000777", "Written in the ledger"),
    "search: SMS": ("/search?q=UA00000777 Confirmed. Ksh500.00 sent to A BUSINESS", "Written in the ledger"),
    "search: unknown code": ("/search?q=UZ00000001", "No payment has the code"),
    "search: phone": ("/search?q=0700 000 051", "AC51"),
    "search: account": ("/search?q=ac-51", "AC51"),
    "search: mistyped account": ("/search?q=typo 100", "UA00000100"),
    "search: first name": ("/search?q=firstb", "FIRSTB"),
    "search: full name": ("/search?q=lastbb firstba", "FirstBA LastBB"),
    "search: reference": ("/search?q=INV-11", "/console/orders/ord_"),
    "search: nothing": ("/search?q=nobody", "Nothing found"),
    "receipts": ("/receipts", "Older"),
    "receipts, far back": (f"/receipts?cursor=rct_{500:025x}", "UA00000499"),
    "receipts, money out": ("/receipts?direction=out", "UA00000040"),
    "receipts, between two days": (f"/receipts?from=2020-01-01&to={A_MONTH_AGO}", "Collected"),
    "payments": ("/payments", "Older"),
    "payments, on hold": ("/payments?status=held", "/console/payments/pay_"),
    "orders": ("/orders", "Older"),
    "orders, reversed": ("/orders?status=reversed", "INV-196"),
    "customers": ("/customers", "Older"),
    "one customer": (f"/customers/cus_{51:025x}", "Account AC51"),
    "reviews": ("/reviews", "Whose money"),
}


async def fill(engine: Engine, receipts: int) -> str:
    """Returns an owner's session."""
    db, now = engine.db, engine.clock.now()
    caller = operator_of(await tenants.create(db, tenants.NewTenant(name="A business"), now))
    credentials = mpesa_credentials()
    connection = await engine.connections.create(caller, NewConnection(provider="mpesa", credentials=credentials))
    for statement in FILL:
        await db.execute(statement, caller.tenant.id, receipts, connection.id)
        await db.execute("ANALYZE customers, orders, payments, receipts")
    # As the worker would have. None runs here, so no provider is called.
    await engine.books.fold_tallies(caller.tenant.id, ZoneInfo(caller.tenant.time_zone))
    await db.execute("VACUUM ANALYZE")
    link = await staff.invite(db, caller, staff.Invitation(email="owner@example.com"), now)
    return await sessions.accept(db, link.token, "a long enough password", None, now)


@asynccontextmanager
async def installation(receipts: int) -> AsyncIterator[aiohttp.ClientSession]:
    listener = server.bind("127.0.0.1", 0)
    with tempfile.TemporaryDirectory(prefix="risiti-bench-") as folder:
        async with open_engine(Settings.scratch(data_dir=Path(folder))) as engine:
            print(f"Filling {receipts:,} receipts...", file=sys.stderr)
            cookie = {"Cookie": f"risiti_session={await fill(engine, receipts)}"}
            async with (
                server.serving(create_app(engine), listener),
                aiohttp.ClientSession(server.local_url(listener), headers=cookie) as http,
            ):
                yield http


async def milliseconds(http: aiohttp.ClientSession, path: str, proof: str) -> float:
    start = time.perf_counter()
    async with http.get(f"/console{path}", raise_for_status=True) as response:
        text = await response.text()
    elapsed = time.perf_counter() - start
    if proof not in text:
        raise RuntimeError(f"{path} does not show {proof!r}")
    return elapsed * 1000


async def compare(receipts: int, runs: int) -> float:
    async with installation(receipts // 10) as small, installation(receipts) as large:
        print(f"{'median ms':<30} {receipts // 10:>10,} {receipts:>10,}  ratio")
        ratios = []
        for name, page in PAGES.items():
            pairs = [[await milliseconds(http, *page) for http in (small, large)] for _ in range(WARM_UPS + runs)]
            few, many = map(statistics.median, zip(*pairs[WARM_UPS:], strict=True))
            ratios.append(many / few)
            print(f"{name:<30} {few:>10.1f} {many:>10.1f} {ratios[-1]:>6.2f}", flush=True)
    return max(ratios)


async def run(bench: Bench) -> None:
    ratio("the worst ratio", await compare(max(bench.size(1_000_000), 20_000), RUNS))
