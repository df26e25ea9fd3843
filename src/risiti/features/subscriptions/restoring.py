"""Marks the subscriptions that are paid for and not yet back online. Network access says which they are."""

from collections.abc import Mapping
from datetime import datetime

from risiti.infra.db import Sql, unnested


async def mark(tx: Sql, tenant_id: str, is_restoring: Mapping[str, bool], now: datetime) -> None:
    """By subscription. The wait counts from the late renewal, if there was one, and a repeat does not restart it."""
    ids = sorted(is_restoring)  # As `save_subscribers` takes them, or the two could deadlock.
    await tx.execute(
        f"""UPDATE subscriptions SET restoring_since = CASE WHEN new.is_restoring THEN coalesce(late_since, $4) END
            FROM {unnested(("text", "text", "boolean"))} AS new(tenant_id, id, is_restoring)
            WHERE (subscriptions.tenant_id, subscriptions.id) = (new.tenant_id, new.id)
              AND (restoring_since IS NOT NULL) <> new.is_restoring""",
        *([tenant_id] * len(ids), ids, [is_restoring[id] for id in ids], now),
    )


async def clear_all(tx: Sql, tenant_id: str) -> None:
    await tx.execute(
        "UPDATE subscriptions SET restoring_since = NULL WHERE tenant_id = $1 AND restoring_since IS NOT NULL",
        tenant_id,
    )
