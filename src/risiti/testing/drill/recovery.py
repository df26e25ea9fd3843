"""What an operator does after a bad day: drain the outbox, pull, ask, and import statements. No review is resolved."""

import asyncio
import csv
import io
import time
from collections.abc import Sequence
from contextlib import suppress

from risiti.common.money import Money
from risiti.infra.db import Row
from risiti.rails.listing import Lists
from risiti.testing.drill.business import Business, Connection
from risiti.testing.drill.network import Network
from risiti.testing.drill.site import Site
from risiti.testing.sandbox.mpesa import Mpesa
from risiti.testing.sandbox.server import Sandbox

ASKING_SECONDS = 120
"""And a little for each payment or payout, since a connection's queries are limited."""

_COLUMNS = ("date", "id", "code", "amount", "currency", "account_reference", "payer_phone")
_MPESA_CODE_LENGTH = 10

# Timers are not waited for, nor a payout that has had time for a query and a resend. A text may be waiting its turn.
_UNFINISHED = """
    SELECT (SELECT count(*) FROM jobs
            WHERE kind <> 'payout.send' AND (status = 'running' OR status = 'waiting' AND run_at < now() + CASE kind
                WHEN 'payment.poll' THEN interval '0' WHEN 'message.send' THEN interval '15 s' ELSE interval '5 s' END))
         + (SELECT count(*) FROM payouts
            WHERE status = 'pending' OR status = 'processing' AND last_sent_at > now() - interval '12 s') AS count"""
_HURRY = """
    UPDATE jobs SET run_at = now() WHERE kind = 'payout.send' AND status = 'waiting' RETURNING tenant_id, id, attempt"""
_YET_TO_END = """
    SELECT tenant_id, id, hurried.attempt
    FROM unnest($1::text[], $2::text[], $3::int[]) AS hurried(tenant_id, id, attempt)
    JOIN jobs USING (tenant_id, id) WHERE jobs.attempt - (status = 'running')::int <= hurried.attempt"""
_OPEN_PAYMENTS = """
    SELECT '/v1/payments/' || id FROM payments
    WHERE connection_id = ANY ($1) AND status IN ('processing', 'abandoned')"""
_OPEN_PAYOUTS = "SELECT '/v1/payouts/' || id FROM payouts WHERE tenant_id = $1 AND status = 'processing'"
_ASKED_AT_ONCE = 20


async def drain(site: Site, network: Network, sandbox: Sandbox) -> None:
    """Waits for as long as work is getting done. What stays undone shows in the audit."""
    fewest, deadline = None, 0.0
    while True:
        await sandbox.until_idle()
        # A back-off can last hours, so it is skipped. A dead job stays dead.
        await site.rows("UPDATE jobs SET run_at = now() WHERE status = 'waiting' AND failures > 0 AND run_at > now()")
        left = network.callbacks_under_way + (await site.rows(_UNFINISHED))[0]["count"]
        if fewest is None or left < fewest:
            fewest, deadline = left, time.monotonic() + site.patience_seconds
        if not left or time.monotonic() > deadline:
            return
        await asyncio.sleep(0.25 if left < 1000 else 2)


async def pull(business: Business) -> None:
    async with asyncio.TaskGroup() as pulls:
        for connection in business.connections.values():
            if issubclass(connection.rail, Lists):
                pulls.create_task(business.merchant.call("POST", f"/v1/connections/{connection.id}/reconcile"))


async def hurry_payouts(site: Site) -> None:
    """The engine goes back to an open payout at growing gaps. This brings the next time forward, and waits."""
    for _ in range(2):  # A provider's rate limit may put some off at the first try.
        jobs, deadline = await site.rows(_HURRY), time.monotonic() + site.patience_seconds
        while jobs and time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            jobs = await site.rows(_YET_TO_END, *zip(*jobs, strict=True))


async def ask_about_payments(site: Site, business: Business) -> None:
    """Where nothing can be listed, each open payment is asked about now. Polling would do so in a minute."""
    ids = [each.id for each in business.connections.values() if _is_only_asked(each)]
    await _refresh(business, await site.rows(_OPEN_PAYMENTS, ids))


async def ask_about_payouts(site: Site, business: Business) -> None:
    """For those whose turn under the provider's rate limit has not come yet."""
    await _refresh(business, await site.rows(_OPEN_PAYOUTS, business.tenant_id))


async def _refresh(business: Business, rows: Sequence[Row]) -> None:
    paths = (path for (path,) in rows)

    async def ask() -> None:
        for path in paths:
            await business.merchant.call("POST", f"{path}/refresh")

    with suppress(TimeoutError):  # What stays unanswered shows in the audit.
        async with asyncio.timeout(ASKING_SECONDS + len(rows) / 4):
            await asyncio.gather(*(ask() for _ in range(_ASKED_AT_ONCE)))


def _is_only_asked(connection: Connection) -> bool:
    simulator = connection.simulator
    return not issubclass(connection.rail, Lists) and simulator.answers_queries and not simulator.can("deposit")


async def import_statements(business: Business) -> None:
    async def upload(connection: Connection, file: bytes, **more: str) -> None:
        await business.merchant.call("POST", "/v1/statements", data=file, params={"connection": connection.id, **more})

    form = {"name": f"Bank {next(business.numbers)}", "currency": "KES", "columns": {name: name for name in _COLUMNS}}
    mapping = await business.merchant.call("POST", "/v1/mappings", form)
    for connection in business.connections.values():
        if isinstance(connection.simulator, Mpesa):
            for file in connection.simulator.statements(connection.account):
                await upload(connection, file)
        elif not (issubclass(connection.rail, Lists) or _is_only_asked(connection)) and connection.money():
            await upload(connection, _statement(connection), mapping=mapping["id"])


def _statement(connection: Connection) -> bytes:
    """A row shows what the provider's own notice would: the network's code, or else its own id, and the payer."""
    file = io.StringIO()
    rows = csv.writer(file)
    rows.writerow(_COLUMNS)
    for moved in connection.money():
        names = ("", moved.number) if _is_code(connection, moved.number) else (moved.number, "")
        amount = Money(moved.amount_minor if moved.direction == "in" else -moved.amount_minor, moved.currency)
        at = moved.at.isoformat(timespec="seconds")
        rows.writerow((at, *names, amount.major, moved.currency, moved.reference, moved.payer))
    return file.getvalue().encode()


def _is_code(connection: Connection, number: str) -> bool:
    return len(number) == _MPESA_CODE_LENGTH if connection.rail.is_bank else connection.network is not None
