"""The time and memory that a statement of ten times the rows takes, and how webhooks fare meanwhile.

Each size gets a `risiti serve` of its own on scratch data. Memory is read from /proc, so this needs Linux.
"""

import asyncio
import csv
import io
import itertools
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.bench import Bench, mpesa_credentials, ratio

SHORTCODE = "600100"
CUSTOMERS = 500
FIRST_ROW = datetime.fromisoformat("2025-01-01T00:00:00+03:00")
HEADINGS = [
    *("Receipt No.", "Completion Time", "Initiation Time", "Details", "Transaction Status", "Paid In", "Withdrawn"),
    *("Balance", "Balance Confirmed", "Reason Type", "Other Party Info", "Linked Transaction ID", "A/C No."),
]


@dataclass
class Result:
    rows: int
    seconds: float
    megabytes: float
    webhook_seconds: list[float]


def statement(rows: int) -> bytes:
    """Every fifth row is a fee, and one payment in fifty names no customer."""
    table, balance = [], 0
    for n in range(rows):
        is_fee = n % 5 == 4
        payment = n - is_fee
        account = f"NOBODY{payment}" if payment % 50 == 0 else f"C{payment % CUSTOMERS}"
        party = f"25470****{payment % 1000:03} - AMANI **** MFANO"
        details, shillings = (
            ("Pay Bill Charge", -5) if is_fee else (f"Pay Bill from {party} Acc. {account}", 50 + n % 997)
        )
        balance += shillings
        at = f"{FIRST_ROW + timedelta(seconds=20 * payment):%d-%m-%Y %H:%M:%S}"
        amounts = max(shillings, 0) or "", min(shillings, 0) or "", balance
        table.append(
            [f"TA1A{payment:06}", at, at, details, "Completed", *amounts, "true", "Pay Utility", party, "", account]
        )
    saved = io.StringIO()
    titles = [["Short Code:", SHORTCODE], ["Opening Balance:", 0, "Closing Balance:", balance]]
    csv.writer(saved).writerows([*titles, HEADINGS, *reversed(table)])
    return saved.getvalue().encode()


@asynccontextmanager
async def serving() -> AsyncIterator[tuple[int, aiohttp.ClientSession]]:
    """The server's process id, and a client that bears a tenant's key."""
    with tempfile.TemporaryDirectory(prefix="risiti-benchmark-") as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("RISITI_")}
        env |= {"RISITI_DATA_DIR": folder, "RISITI_LOG_LEVEL": "warning", "RISITI_ALLOW_NETWORKS": "127.0.0.0/8"}

        async def risiti(*args: str) -> asyncio.subprocess.Process:
            command = sys.executable, "-m", "risiti", *args
            return await asyncio.create_subprocess_exec(*command, env=env, stdout=asyncio.subprocess.PIPE)

        server = await risiti("serve", "--port", "0")
        try:
            url = (await server.stdout.readline()).decode().split()[-1]
            tenant = json.loads((await (await risiti("tenant", "create", "Benchmark", "--json")).communicate())[0])
            headers = {"Authorization": f"Bearer {tenant['api_key']}"}
            async with aiohttp.ClientSession(url, headers=headers, timeout=aiohttp.ClientTimeout()) as http:
                yield server.pid, http
        finally:
            server.terminate()
            await server.wait()


async def post(http: aiohttp.ClientSession, path: str, **options: Any) -> Any:
    async with http.post(path, **options) as response:
        if not response.ok:
            raise RuntimeError(f"The server answered {response.status}: {await response.text()}")
        return await response.json()


async def connect(http: aiohttp.ClientSession) -> Any:
    """Its provider is the server under test, which answers 404, so the hourly pull reaches nobody else."""
    async with http.get("/openapi.json") as response:
        base_url = str(response.url.origin())
    credentials = mpesa_credentials(SHORTCODE)
    form = {"provider": "mpesa", "credentials": credentials, "base_url": base_url, "books_from": FIRST_ROW.isoformat()}
    return await post(http, "/v1/connections", json=form)


async def send_webhooks(http: aiohttp.ClientSession, url: str, until: asyncio.Task[Any]) -> list[float]:
    """One at a time, up to twenty a second, to the customers whom the statement also pays."""
    waits = []
    for n in itertools.takewhile(lambda _: not until.done(), itertools.count()):
        body = {
            "TransID": f"WH1A{n:06}",
            "TransTime": f"{datetime.now(UTC).astimezone(FIRST_ROW.tzinfo):%Y%m%d%H%M%S}",
            "TransAmount": "100.00",
            "BusinessShortCode": SHORTCODE,
            "BillRefNumber": f"C{n % CUSTOMERS}",
        }
        started = time.perf_counter()
        await post(http, url[url.index("/hooks/") :], json=body)
        waits.append(time.perf_counter() - started)
        await asyncio.sleep(0.05)
    return waits


async def measure(rows: int) -> Result:
    data = statement(rows)
    async with serving() as (pid, http):
        connection = await connect(http)
        for n in range(CUSTOMERS):
            await post(http, "/v1/customers", json={"account_number": f"C{n}", "name": f"Customer {n}"})

        async def upload() -> tuple[Any, float]:
            started = time.perf_counter()
            report = await post(http, "/v1/statements", params={"connection": connection["id"]}, data=io.BytesIO(data))
            return report, time.perf_counter() - started

        uploading = asyncio.create_task(upload())
        waits = await send_webhooks(http, connection["webhook_url"], uploading)
        report, seconds = await uploading
        if report["found"]["count"] + report["fees"]["count"] != rows or not report["agrees"]:
            raise RuntimeError(f"Not every row was booked: {report}")
        peak_kilobytes = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
    return Result(rows, seconds, peak_kilobytes * 1024 / 1e6, waits)


async def run(bench: Bench) -> None:
    rows = max(bench.size(100_000), 1000)
    small, large = await measure(rows // 10), await measure(rows)
    print(
        f"{'rows':>8} {'seconds':>8} {'rows/s':>7} {'peak MB':>8} {'webhooks':>9} {'median ms':>10} {'slowest ms':>11}"
    )
    for each in (small, large):
        waits = each.webhook_seconds
        print(
            f"{each.rows:>8,} {each.seconds:>8.1f} {each.rows / each.seconds:>7,.0f} {each.megabytes:>8.0f} "
            f"{len(waits):>9,} {statistics.median(waits) * 1000:>10.0f} {max(waits) * 1000:>11.0f}"
        )
    ratio("ten times the rows", large.seconds / small.seconds)
