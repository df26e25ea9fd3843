"""The SQL for what each router had for a login. Change it only under the login's lock."""

from collections.abc import Collection
from dataclasses import astuple

from risiti.features.access.mikrotik.rules import Seen, is_garden
from risiti.infra.db import Sql, columns


async def seen(db: Sql, tenant_id: str, login: str) -> dict[str, Seen]:
    """By router, of those that are enabled."""
    rows = await db.fetch(
        f"""SELECT {columns(Seen)} FROM mikrotik_secrets WHERE tenant_id = $1 AND login = $2
            AND router_id IN (SELECT id FROM mikrotik_routers WHERE tenant_id = $1 AND enabled)""",
        *(tenant_id, login),
    )
    return {row["router_id"]: Seen(**row) for row in rows}


async def save(tx: Sql, seen: Seen) -> None:
    await tx.execute(
        f"""INSERT INTO mikrotik_secrets ({columns(Seen)}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (tenant_id, login, router_id) DO UPDATE
            SET (is_there, is_shut, is_behind, profile, before_garden) = ($4, $5, $6, $7, $8)""",
        *astuple(seen),
    )


async def mark_behind(tx: Sql, tenant_id: str, login: str) -> None:
    await tx.execute(
        "UPDATE mikrotik_secrets SET is_behind = true WHERE tenant_id = $1 AND login = $2", tenant_id, login
    )


async def note_profile(tx: Sql, tenant_id: str, login: str, router_id: str, profile: str) -> None:
    """For a profile that the secret was found with, and that its open sessions may still have."""
    await tx.execute(
        """UPDATE mikrotik_secrets SET profile = $4, before_garden = coalesce(before_garden, $5)
           WHERE (tenant_id, login, router_id) = ($1, $2, $3)""",
        *(tenant_id, login, router_id, profile, [] if is_garden(profile) else None),
    )


async def on_disabled_routers(db: Sql, tenant_id: str, logins: Collection[str]) -> set[str]:
    """Risiti cannot say that these have no secret, or that they are offline."""
    rows = await db.fetch(
        """SELECT login FROM mikrotik_secrets WHERE tenant_id = $1 AND login = ANY ($2) AND is_there
           AND router_id IN (SELECT id FROM mikrotik_routers WHERE tenant_id = $1 AND NOT enabled)""",
        *(tenant_id, list(logins)),
    )
    return {row["login"] for row in rows}
