"""MikroTik routers that cannot do their work."""

from collections.abc import AsyncIterator
from datetime import datetime

from risiti.features.access.attention import has_logins
from risiti.infra.db import Row, Sql
from risiti.tenants.attention import Item


async def routers(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    rows = await db.fetch(
        """SELECT id, name, router.enabled, networks.enabled AS is_any_enabled, unreachable_since,
                  failing_since, reason,
                  (SELECT max(created_at) FROM audit WHERE tenant_id = $1 AND subject_id = router.id) AS changed_at
           FROM mikrotik_routers AS router JOIN networks USING (tenant_id)
           LEFT JOIN evidence ON (evidence.tenant_id, subject_id, topic) = ($1, id, 'check')
           WHERE router.tenant_id = $1 AND kind = 'mikrotik'""",
        tenant_id,
    )
    for row in rows:
        if row["enabled"] and row["unreachable_since"]:
            summary = f"Router {row['name']} cannot be reached, so nobody on it is restored or cut off."
            advice = "Check its power, its address, its certificate and its password, then run its check."
            yield _item(row, "unreachable", row["unreachable_since"], summary, advice)
        if row["enabled"] and row["failing_since"]:
            yield _item(row, "check_failed", row["failing_since"], row["reason"], "Mend it, then run the check again.")
        # Beside routers that are in use, a disabled one has been retired.
        if not row["is_any_enabled"] and await has_logins(db, tenant_id):
            summary = f"Router {row['name']} is disabled, so people who pay are not reconnected, and nobody is cut off."
            yield _item(row, "disabled", row["changed_at"] or now, summary, "Enable it.")


def _item(row: Row, what: str, since: datetime, summary: str, advice: str) -> Item:
    kind, link = f"mikrotik_router.{what}", f"/console/setup/mikrotik-routers/{row['id']}"
    return Item(kind=kind, subject=row["id"], since=since, summary=summary, advice=advice, link=link)
