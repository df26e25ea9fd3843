"""Imported subscribers are not texted while their old system still bills them, or while they have nowhere to pay.

A text that falls due meanwhile is dropped, and not saved for later.
"""

from collections.abc import Collection
from datetime import datetime

from pydantic import Field

from risiti.common.fields import View
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Sql
from risiti.rails.registry import RAILS

# As of $2. A provider in $3 reports no payment until it has our URLs, which we gave it or a notice shows that it has.
_TAKES_MONEY = """tenant_id = $1 AND created_at <= $2 AND (provider <> ALL ($3) OR registered_at <= $2 OR EXISTS (
    SELECT FROM notices WHERE (tenant_id, connection_id, route) = ($1, connections.id, 'webhook')
        AND created_at <= $2))"""
# A connection that was made after the import has ended it for good, even if it is disabled later.
_IS_QUIET = f"""(ended_at IS NULL OR $2 < ended_at) AND (waits_for_owner OR NOT EXISTS (
    SELECT FROM connections WHERE {_TAKES_MONEY} AND (enabled OR created_at > since)))"""


class Quiet(View):
    customers: int = Field(description="Imported customers who get no receipts, reminders or other automatic texts.")
    since: datetime | None
    waits_for_owner: bool = Field(description="If false, their texts also start once a connection takes payments.")


def _needing_registration() -> list[str]:
    return [provider for provider, rail in RAILS.items() if rail.registration == "by_call"]


async def can_take_money(db: Sql, tenant_id: str, now: datetime) -> bool:
    query = f"SELECT true FROM connections WHERE {_TAKES_MONEY} AND enabled LIMIT 1"
    return bool(await db.fetchval(query, tenant_id, now, _needing_registration()))


async def begin(tx: Sql, tenant_id: str, customer_ids: Collection[str], now: datetime, waits_for_owner: bool) -> None:
    await tx.execute(
        """INSERT INTO quiet_customers (tenant_id, customer_id, waits_for_owner, since)
           SELECT $1, unnest($2::text[]), $3, $4 ON CONFLICT (tenant_id, customer_id) DO UPDATE
           SET waits_for_owner = $3 OR (quiet_customers.waits_for_owner AND quiet_customers.ended_at IS NULL),
               since = $4, ended_at = NULL""",
        *(tenant_id, sorted(set(customer_ids)), waits_for_owner, now),
    )


async def get(db: Sql, tenant_id: str, now: datetime) -> Quiet:
    """Someone whose subscriptions are all cancelled misses nothing, and is not counted."""
    (row,) = await db.fetch(
        f"""SELECT count(*) AS customers, min(since) AS since, bool_or(waits_for_owner) IS TRUE AS waits_for_owner
            FROM quiet_customers WHERE tenant_id = $1 AND ended_at IS NULL AND {_IS_QUIET} AND EXISTS (
                SELECT FROM subscriptions
                WHERE tenant_id = $1 AND customer_id = quiet_customers.customer_id AND enabled)""",
        *(tenant_id, now, _needing_registration()),
    )
    return Quiet(**row)


async def covers(db: Sql, tenant_id: str, customer_id: str, at: datetime) -> bool:
    """Whether the customer is to hear nothing of what happened at that time."""
    query = f"SELECT true FROM quiet_customers WHERE tenant_id = $1 AND customer_id = $4 AND {_IS_QUIET}"
    return bool(await db.fetchval(query, tenant_id, at, _needing_registration(), customer_id))


async def end(tx: Sql, actor: Actor, now: datetime) -> None:
    """From now on everyone is texted. Safe to repeat."""
    tenant_id = actor.tenant_id
    if customers := (await get(tx, tenant_id, now)).customers:
        await audit.write(tx, actor, now, tenant_id, "quiet_ended", f"{customers} customers")
    query = "UPDATE quiet_customers SET ended_at = $2 WHERE tenant_id = $1 AND ended_at IS NULL"
    await tx.execute(query, tenant_id, now)


async def end_now(db: Database, actor: Actor, now: datetime) -> Quiet:
    """As `end`, in a transaction of its own, for a person who asks for it."""
    async with db.transaction() as tx:
        await end(tx, actor, now)
        return await get(tx, actor.tenant_id, now)
