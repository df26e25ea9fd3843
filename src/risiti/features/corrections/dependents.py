"""Counts what depends on a piece of the set-up, for a person who is about to switch it off."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from risiti.common.money import Money
from risiti.infra.db import Sql

RECENT = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class OfConnection:
    recent_requests: int
    unsent_payouts: int
    unsent: list[Money]


@dataclass(frozen=True, slots=True)
class Logins:
    working: int
    shut_out: int


async def of_connection(db: Sql, tenant_id: str, id: str, now: datetime) -> OfConnection:
    requests = await db.fetchval(
        "SELECT count(*) FROM payments WHERE tenant_id = $1 AND connection_id = $2 AND created_at > $3",
        *(tenant_id, id, now - RECENT),
    )
    unsent = await db.fetch(
        """SELECT currency, count(*), sum(amount_minor)::bigint AS minor FROM payouts
           WHERE tenant_id = $1 AND connection_id = $2 AND status = 'pending' AND sends = 0 GROUP BY 1 ORDER BY 1""",
        *(tenant_id, id),
    )
    amounts = [Money(row["minor"], row["currency"]) for row in unsent]
    return OfConnection(requests, sum(row["count"] for row in unsent), amounts)


async def subscriptions_to(db: Sql, tenant_id: str, plan_id: str) -> int:
    query = "SELECT count(*) FROM subscriptions WHERE tenant_id = $1 AND enabled AND $2 IN (plan_id, next_plan_id)"
    return int(await db.fetchval(query, tenant_id, plan_id))


async def logins(db: Sql, tenant_id: str) -> Logins:
    (row,) = await db.fetch(
        """SELECT count(*) FILTER (WHERE works) AS working, count(*) FILTER (WHERE NOT works) AS shut_out
           FROM subscriptions, LATERAL (SELECT enabled AND NOT suspended AND cut_off_at IS NULL) AS login_is(works)
           WHERE tenant_id = $1 AND login IS NOT NULL""",
        tenant_id,
    )
    return Logins(**row)
