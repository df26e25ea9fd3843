"""What the installation and its tenants record about a restore from a backup."""

from datetime import datetime

from risiti.infra.db import Sql


async def note(db: Sql, backup_taken_at: datetime) -> None:
    await db.execute("UPDATE installation SET restored_from = least(restored_from, $1)", backup_taken_at)


async def claim(tx: Sql) -> datetime | None:
    """The time that the books went back to, if no holds have been placed for it. Place them in this transaction."""
    taken_at: datetime | None = await tx.fetchval(
        "SELECT restored_from FROM installation WHERE restored_from IS NOT NULL FOR NO KEY UPDATE"
    )
    if taken_at:
        await tx.execute("UPDATE installation SET restored_from = NULL")
    return taken_at


async def hold_all(tx: Sql, backup_taken_at: datetime, now: datetime) -> list[str]:
    """Returns every tenant's id. A second restore widens the lost time while retries from the first can still come."""
    rows = await tx.fetch(
        """UPDATE tenants SET held_since = $1, vouched_connections = '{}', vouched_payouts = '{}', lost_until = $1,
           lost_since = CASE
               WHEN held_since IS NOT NULL OR lost_until > $2::timestamptz - interval '30 days'
               THEN least(lost_since, $2) ELSE $2 END
           RETURNING id""",
        *(now, backup_taken_at),
    )
    return [row["id"] for row in rows]


async def latest(db: Sql) -> str:
    """A name for the last time that the books went back. Empty if they never did."""
    query = "SELECT max(extract(epoch FROM lost_until)) || '' FROM tenants"
    return str(await db.fetchval(query) or "")


async def vouch(tx: Sql, tenant_id: str, connection_id: str) -> None:
    await tx.execute(
        "UPDATE tenants SET vouched_connections = vouched_connections || $2::text WHERE id = $1",
        *(tenant_id, connection_id),
    )


async def vouch_for_payouts(tx: Sql, tenant_id: str, connection_id: str) -> None:
    await tx.execute(
        "UPDATE tenants SET vouched_payouts = vouched_payouts || $2::text WHERE id = $1", tenant_id, connection_id
    )


async def release(tx: Sql, tenant_id: str) -> None:
    await tx.execute("UPDATE tenants SET held_since = NULL WHERE id = $1", tenant_id)
