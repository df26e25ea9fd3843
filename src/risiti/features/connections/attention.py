"""Connections whose provider fails, or whose notices do not get through."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from functools import partial

from risiti.common.counts import counted
from risiti.infra.db import Row, Sql
from risiti.rails.registry import RAILS
from risiti.tenants import breakers
from risiti.tenants.attention import Item
from risiti.tenants.evidence import MOST_FAILURES

_SHORTEST_SILENCE = timedelta(hours=1)
_BUSY_RECEIPTS = 5  # By chance alone, a stretch that usually has this many is empty less than once in a hundred times.
_BUSY_DAYS = 3
_WEEK_DAYS = 7
_RECEIPTS_READ = 1000  # Of each earlier day, so that the cost does not grow with the business.


def _item(connection: Row, kind: str, since: datetime | None, summary: str, advice: str) -> Item:
    id, since = connection["id"], since or connection["created_at"]
    link = f"/console/setup/connections/{id}"
    return Item(kind=kind, subject=id, since=since, summary=summary, advice=advice, link=link)


async def notices(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT id, name, provider, enabled, created_at, worked_at, failing_since, failures, reason FROM connections
           LEFT JOIN evidence ON (evidence.tenant_id, subject_id, topic) = ($1, id, 'use')
           WHERE connections.tenant_id = $1 AND sealed <> ''""",
        tenant_id,
    ):
        name, item = row["name"], partial(_item, row)
        if row["failing_since"]:  # Even if it is disabled, since it still books notices.
            refused = counted(row["failures"], "report was", "reports were", MOST_FAILURES)
            yield item(
                "connection.refusing_notices",
                row["failing_since"],
                f"Money paid to {name} may not be booked: {refused} refused. {row['reason']}",
                "Enter the credentials that the provider uses, pay a small sum, and upload a statement for the rest.",
            )
        elif row["enabled"] and not row["worked_at"]:
            is_by_call = RAILS[row["provider"]].registration == "by_call"
            yield item(
                "connection.no_notice",
                None,
                f"{name} has never reported a payment{' that was made without a prompt' if is_by_call else ''}.",
                f"{'Register it' if is_by_call else 'Give the provider its address'}, then pay a small sum to try it.",
            )
        elif row["enabled"] and await _is_unusually_quiet(db, tenant_id, row, now):
            yield item(
                "connection.quiet",
                row["worked_at"],
                f"{name} is usually busy at these hours, and has reported nothing.",
                "Pay a small sum. If it does not show, check the address that the provider has.",
            )


async def _is_unusually_quiet(db: Sql, tenant_id: str, connection: Row, now: datetime) -> bool:
    """Compares the silence with the same hours on each day of the week before, so that nights do not count."""
    since = connection["worked_at"]
    if now - since < _SHORTEST_SILENCE:
        return False
    rows = await db.fetch(
        """SELECT days FROM generate_series(1, $5) AS days WHERE EXISTS (
               SELECT FROM (
                   SELECT connection_id, route FROM receipts
                   WHERE tenant_id = $1 AND occurred_at > $3::timestamptz - days * interval '24 hours'
                     AND occurred_at <= $4::timestamptz - days * interval '24 hours'
                   ORDER BY occurred_at LIMIT $6) AS earlier
               WHERE connection_id = $2 AND route = 'webhook' OFFSET $7)""",
        *(tenant_id, connection["id"], since, now, _WEEK_DAYS, _RECEIPTS_READ, _BUSY_RECEIPTS - 1),
    )
    busy = {row["days"] for row in rows}
    # A business that closes on Sundays was as quiet a week ago.
    is_new = since - connection["created_at"] < timedelta(_WEEK_DAYS)
    return len(busy) >= _BUSY_DAYS and (is_new or _WEEK_DAYS in busy)


async def calls(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT id, name, created_at, open_until, last_failure, breakers.failing_since, failed_at, refused, began.*,
                  checked.failing_since AS check_failed_at, checked.reason,
                  -- A pull shows that calls get through, and says nothing of how payments end.
                  checked.worked_at > failed_at OR (result_failures = 0 AND EXISTS (
                      SELECT FROM reports WHERE (tenant_id, connection_id, source) = ($1, connections.id, 'pull')
                          AND created_at > failed_at)) AS has_worked_since
           FROM connections
           JOIN breakers ON (breakers.tenant_id, breakers.connection_id) = ($1, id)
           LEFT JOIN operators ON (operators.tenant_id, operators.connection_id) = ($1, id)
           LEFT JOIN evidence AS checked ON (checked.tenant_id, subject_id, topic) = ($1, id, 'check'),
           LATERAL (SELECT max(created_at) FILTER (WHERE type = 'connection.sends_halted') AS halted_at,
                           max(created_at) FILTER (WHERE type = 'connection.breaker_opened') AS opened_at
                    FROM events WHERE tenant_id = $1 AND subject_id = connections.id) AS began
           WHERE connections.tenant_id = $1 AND enabled AND sealed <> ''""",
        tenant_id,
    ):
        name, failure, item = row["name"], row["last_failure"], partial(_item, row)
        if row["refused"]:
            yield item(
                "connection.sends_halted",
                row["halted_at"],
                f"Payouts and refunds on {name} are halted, because its password or PIN for sending was refused.",
                "Enter the right one, and they go on.",
            )
        breaker = breakers.state(row["open_until"], now)
        if breaker == "open":
            yield item(
                "connection.breaker_opened",
                row["opened_at"],
                f"{name} keeps failing, so new payments on it are refused for now. Money that arrives is still booked.",
                "One is let through now and then. If it lasts, ask the provider.",
            )
        elif breaker == "half_open" and not row["has_worked_since"]:
            yield item(
                "connection.breaker_opened",
                row["opened_at"],
                f"{name} kept failing, and has not been seen to work since. The next payment on it will be tried.",
                "Run its check, or request a small payment.",
            )
        if failure and failure["class"] == "config":
            yield item(
                "connection.misconfigured",
                row["failing_since"],
                f"{name} is set up wrongly, so payment requests fail. {failure['detail'] or ''}".strip(),
                "Correct its credentials, then request a small payment.",
            )
        elif failure and breaker == "closed" and not row["has_worked_since"]:
            yield item(
                "connection.failing",
                row["failing_since"],
                f"The last exchange with {name} failed, so customers may be unable to pay.",
                "Run its check.",
            )
        if row["check_failed_at"]:
            yield item(
                "connection.check_failed",
                row["check_failed_at"],
                f"{name} failed its check. {row['reason']}",
                "Mend that, then run the check again.",
            )
