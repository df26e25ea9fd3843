"""The SQL on Risiti's own database: what each login is entitled to, and what it was last given."""

from collections.abc import Collection
from dataclasses import astuple
from datetime import datetime

from risiti.features.access import following
from risiti.features.access.model import Entitlement, Written
from risiti.features.subscriptions import restoring
from risiti.infra.db import Sql, columns, lock_id


async def entitlement_of(db: Sql, tenant_id: str, login: str) -> Entitlement:
    # Nobody pays for a login that its subscription has given up.
    return (await entitlements(db, tenant_id, [login])).get(login) or Entitlement(may_log_in=False)


async def entitlements(db: Sql, tenant_id: str, logins: Collection[str] | None = None) -> dict[str, Entitlement]:
    """Of the logins that subscriptions have: all of them, or those among these.

    One that is still on an earlier system's slow plan for the unpaid is not entitled to its own plan's speed.
    """
    which, values = ("login IS NOT NULL", []) if logins is None else ("login = ANY ($2)", [list(logins)])
    rows = await db.fetch(
        f"""SELECT login, may_log_in, subscription_id, status IN ('active', 'grace') AS paid, until, late_since,
                  rate_limit, profile,
                  NOT may_log_in AND status = 'expired'
                      AND EXISTS (SELECT FROM walled_gardens WHERE tenant_id = $1) AS in_garden
           FROM wanted_access AS wanted LEFT JOIN LATERAL (
               SELECT upload_kbps || 'k/' || download_kbps || 'k' || coalesce(' ' || burst, '') AS rate_limit,
                      ppp_profile AS profile
               FROM subscriptions AS line JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
               WHERE (line.tenant_id, line.id) = ($1, subscription_id)
                 AND NOT (may_log_in AND line.status = 'expired' AND EXISTS (SELECT FROM takeover_logins
                     WHERE (tenant_id, login, waits) = ($1, line.login, 'unpaid')))) AS plan ON true
           WHERE tenant_id = $1 AND {which}""",
        *(tenant_id, *values),
    )
    return {row["login"]: Entitlement(**{name: it for name, it in row.items() if name != "login"}) for row in rows}


async def read_all(db: Sql, tenant_id: str) -> dict[str, Written]:
    rows = await db.fetch(f"SELECT {columns(Written)} FROM radius_logins WHERE tenant_id = $1", tenant_id)
    return {row["login"]: Written(**row) for row in rows}


async def read(db: Sql, tenant_id: str, login: str) -> Written | None:
    row = await db.fetchrow(
        f"SELECT {columns(Written)} FROM radius_logins WHERE tenant_id = $1 AND login = $2", tenant_id, login
    )
    return Written(**row) if row else None


async def lock(tx: Sql, tenant_id: str, login: str) -> Written | None:
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("written", tenant_id, login))
    return await read(tx, tenant_id, login)


async def save(tx: Sql, written: Written) -> None:
    await tx.execute(
        f"""INSERT INTO radius_logins ({columns(Written)}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (tenant_id, login) DO UPDATE
            SET (subscription_id, shut_at, expiration, rate_limit, timer, awaited, before_garden, refused_at)
              = ($3, $4, $5, $6, $7, $8, $9, $10)""",
        *astuple(written),
    )


async def forgo_waits(tx: Sql, tenant_id: str, now: datetime) -> None:
    """Call it before enabling the database. Logins that timed out while it was disabled are owed no time for that."""
    await tx.execute(
        """UPDATE radius_logins SET shut_at = $2 WHERE tenant_id = $1 AND shut_at IS NULL AND expiration < $2
           AND EXISTS (SELECT FROM radius_databases WHERE tenant_id = $1 AND NOT enabled)""",
        *(tenant_id, now),
    )


async def logins_of(db: Sql, tenant_id: str, subscription_id: str) -> list[str]:
    """The login that it has, then any that it has given up."""
    rows = await db.fetch(
        """SELECT login FROM (
               SELECT login, 0 AS rank FROM wanted_access WHERE tenant_id = $1 AND subscription_id = $2
               UNION ALL SELECT login, 1 FROM radius_logins WHERE tenant_id = $1 AND subscription_id = $2) AS logins
           WHERE login IS NOT NULL GROUP BY login ORDER BY min(rank), login""",
        *(tenant_id, subscription_id),
    )
    return [row["login"] for row in rows]


async def subscriptions_with_logins(db: Sql, tenant_id: str, *, only_shut: bool) -> list[str]:
    rows = await db.fetch(
        """SELECT subscription_id FROM wanted_access WHERE tenant_id = $1 AND login IS NOT NULL AND NOT $2
           UNION SELECT subscription_id FROM radius_logins WHERE tenant_id = $1 AND (shut_at IS NOT NULL OR NOT $2)""",
        *(tenant_id, only_shut),
    )
    return [row["subscription_id"] for row in rows]


async def count_without_login(db: Sql, tenant_id: str) -> int:
    query = "SELECT count(*) FROM subscriptions WHERE tenant_id = $1 AND enabled AND login IS NULL"
    return int(await db.fetchval(query, tenant_id))


async def show_restoring(tx: Sql, tenant_id: str, subscription_id: str, now: datetime) -> None:
    """A subscriber who may log in is not yet restored while the login is shut, or a session waits for its router.

    One whose login is refused stays so even if the end date passes, since that time is still owed.
    """
    # Disabling network access clears every mark. The lock makes it wait for this one, which would otherwise stay.
    await following.hold_set_up(tx, tenant_id)
    is_restoring = await tx.fetchval(
        """SELECT true FROM wanted_access AS entitled
           JOIN radius_logins USING (tenant_id, login) JOIN networks USING (tenant_id)
           WHERE tenant_id = $1 AND entitled.subscription_id = $2 AND enabled AND (
               may_log_in AND (shut_at IS NOT NULL OR awaited <> '{}' OR (expiration < $3 AND expiration < until))
               OR refused_at IS NOT NULL AND status NOT IN ('suspended', 'cancelled'))""",
        *(tenant_id, subscription_id, now),
    )
    await restoring.mark(tx, tenant_id, subscription_id, bool(is_restoring), now)
