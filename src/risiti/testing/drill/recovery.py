"""What an operator does after a bad day: let the outbox drain, pull, and import statements. No review is resolved."""

import asyncio
import csv
import io
import time
from collections.abc import Sequence

from risiti.testing.drill.network import Network
from risiti.testing.drill.site import PATIENCE_SECONDS, Site
from risiti.testing.drill.traffic import Connection, Traffic
from risiti.testing.sandbox.mpesa import Mpesa
from risiti.testing.sandbox.mpesa.gateway import shillings
from risiti.testing.sandbox.simulator import Moved

_WITHOUT_LISTING = ("tuma", "bank")
_COLUMNS = ("date", "id", "mpesa_code", "amount", "account_reference")
_MPESA_CODE_LENGTH = 10

# Timers are not waited for, nor a payout that has had time for a query and a resend.
_UNFINISHED = """
    SELECT (SELECT count(*) FROM jobs
            WHERE status = 'running' OR status = 'waiting' AND run_at < now() + CASE
                WHEN kind IN ('payment.poll', 'payout.send') THEN interval '0' ELSE interval '5 s' END)
         + (SELECT count(*) FROM payouts
            WHERE status = 'pending' OR status = 'processing' AND last_sent_at > now() - interval '12 s') AS count"""


async def drain(site: Site, network: Network, traffic: Traffic) -> None:
    """Waits for as long as work is getting done. What stays undone shows in the audit."""
    fewest, deadline = None, 0.0
    while True:
        await traffic.sandbox.until_idle()
        # A back-off can last hours, so it is skipped. A dead job stays dead.
        await site.rows("UPDATE jobs SET run_at = now() WHERE status = 'waiting' AND failures > 0 AND run_at > now()")
        left = network.callbacks_under_way + (await site.rows(_UNFINISHED))[0]["count"]
        if fewest is None or left < fewest:
            fewest, deadline = left, time.monotonic() + PATIENCE_SECONDS
        if not left or time.monotonic() > deadline:
            return
        await asyncio.sleep(0.25 if left < 1000 else 2)


async def pull(traffic: Traffic) -> None:
    async with asyncio.TaskGroup() as pulls:
        for connection in traffic.connections.values():
            if connection.simulator.provider not in _WITHOUT_LISTING:
                pulls.create_task(traffic.merchant.call("POST", f"/v1/connections/{connection.id}/reconcile"))


async def import_statements(traffic: Traffic) -> None:
    async def upload(connection: Connection, file: bytes, **more: str) -> None:
        await traffic.merchant.call("POST", "/v1/statements", data=file, params={"connection": connection.id, **more})

    form = {"name": "Bank", "currency": "KES", "columns": {name: name for name in _COLUMNS}}
    mapping = await traffic.merchant.call("POST", "/v1/mappings", form)
    for connection in traffic.connections.values():
        if isinstance(connection.simulator, Mpesa):
            for file in connection.simulator.statements(connection.account):
                await upload(connection, file)
        elif connection.simulator.provider in _WITHOUT_LISTING and (money := connection.money()):
            await upload(connection, _bank_statement(money), mapping=mapping["id"])


def _bank_statement(money: Sequence[Moved]) -> bytes:
    """A row shows what the bank's own notice would: the M-Pesa code, or else the bank's id."""
    file = io.StringIO()
    rows = csv.writer(file)
    rows.writerow(_COLUMNS)
    for moved in money:
        names = ("", moved.number) if len(moved.number) == _MPESA_CODE_LENGTH else (moved.number, "")
        rows.writerow((moved.at.isoformat(timespec="seconds"), *names, shillings(moved.amount_minor), moved.reference))
    return file.getvalue().encode()
