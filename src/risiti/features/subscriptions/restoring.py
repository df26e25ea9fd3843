"""Marks the subscriptions that are paid for and not yet back online. Network access says which they are."""

from datetime import datetime

from risiti.infra.db import Sql


async def mark(tx: Sql, tenant_id: str, subscription_id: str, is_restoring: bool, now: datetime) -> None:
    """The wait counts from the late renewal, if there was one. Marking it again does not restart it."""
    await tx.execute(
        """UPDATE subscriptions SET restoring_since = CASE WHEN $3 THEN coalesce(late_since, $4) END
           WHERE tenant_id = $1 AND id = $2 AND (restoring_since IS NOT NULL) <> $3""",
        *(tenant_id, subscription_id, is_restoring, now),
    )


async def clear_all(tx: Sql, tenant_id: str) -> None:
    await tx.execute(
        "UPDATE subscriptions SET restoring_since = NULL WHERE tenant_id = $1 AND restoring_since IS NOT NULL",
        tenant_id,
    )
