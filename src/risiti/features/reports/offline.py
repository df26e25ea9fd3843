"""Why someone who has paid is still not served, as things stand now."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from risiti.common.fields import View
from risiti.infra.db import Sql


class Obstacle(View):
    why: Literal[
        "no_owner", "no_plan", "cancelled", "suspended", "too_little", "not_renewed", "other_currency",
        "radius_disabled", "routers_disabled", "radius_down", "refused", "restoring",
    ]  # fmt: skip
    customer_id: str | None
    plan: str | None
    due_minor: int | None
    currency: str | None
    since: datetime | None


# A business with no plans sells no time, so none of its payers is waiting for any. A cancelled subscription matters
# only to a customer who has no other.
_OBSTACLES = """
    SELECT DISTINCT ON (paid.customer_id, line.id) *
    FROM (
        SELECT customer_id, currency AS paid_in FROM receipts
        WHERE tenant_id = $1 AND id = ANY ($2) AND leg = 'in' AND merged_into IS NULL AND settlement_id IS NULL
          AND (customer_id IS NOT NULL OR (order_id IS NULL AND payment_id IS NULL AND others_minor = 0
                                           AND reversed_minor < amount_minor))
          AND EXISTS (SELECT FROM plans WHERE tenant_id = $1)) AS paid
    LEFT JOIN LATERAL (
        SELECT own.id, status, login, due_minor, restoring_since AS since, plans.name AS plan, plans.currency,
               bool_or(own.enabled) OVER () AS has_any
        FROM subscriptions AS own JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
        WHERE own.tenant_id = $1 AND own.customer_id = paid.customer_id) AS line ON true
    LEFT JOIN (SELECT enabled, kind FROM networks WHERE tenant_id = $1) AS network ON true
    LEFT JOIN (SELECT unreachable_since FROM radius_databases WHERE tenant_id = $1 AND enabled) AS radius ON true,
    LATERAL (SELECT CASE
        WHEN paid.customer_id IS NULL THEN 'no_owner'
        WHEN line.id IS NULL THEN 'no_plan'
        WHEN status = 'cancelled' THEN CASE WHEN NOT has_any THEN 'cancelled' END
        WHEN status = 'suspended' THEN 'suspended'
        WHEN since IS NOT NULL AND EXISTS (
            SELECT FROM radius_logins WHERE tenant_id = $1 AND login = line.login AND refused_at IS NOT NULL)
            THEN 'refused'
        WHEN status = 'expired' AND due_minor = 0 THEN 'not_renewed'
        WHEN status = 'expired' THEN CASE WHEN currency = paid_in THEN 'too_little' ELSE 'other_currency' END
        WHEN NOT network.enabled AND EXISTS (
            SELECT FROM radius_logins WHERE tenant_id = $1 AND login = line.login
                AND (shut_at IS NOT NULL OR expiration < $3))
            THEN CASE kind WHEN 'radius' THEN 'radius_disabled' ELSE 'routers_disabled' END
        WHEN since IS NOT NULL THEN CASE WHEN unreachable_since IS NULL THEN 'restoring' ELSE 'radius_down' END
    END AS why) AS found
    WHERE why IS NOT NULL ORDER BY paid.customer_id, line.id"""


async def obstacles(db: Sql, tenant_id: str, receipt_ids: Sequence[str], now: datetime) -> list[Obstacle]:
    """For the owners of these receipts, one for each subscription that gives no service."""
    return [Obstacle.model_validate(dict(row)) for row in await db.fetch(_OBSTACLES, tenant_id, receipt_ids, now)]
