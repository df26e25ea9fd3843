"""The SQL on Risiti's own database: what each login is entitled to, and what it was last given."""

from collections.abc import Collection, Sequence
from datetime import datetime

from risiti.features.access import following
from risiti.features.access.model import NO_ENTITLEMENT, Entitlement, Written
from risiti.features.subscriptions import restoring
from risiti.infra.db import Lookup, Sql, by, columns, lock_id, look_up, row_as, unnested


async def entitlement_of(db: Sql, tenant_id: str, login: str) -> Entitlement:
    return (await entitlements(db, tenant_id, [login])).get(login, NO_ENTITLEMENT)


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
    return (await read_many(db, tenant_id, [login])).get(login)


async def read_many(db: Sql, tenant_id: str, logins: Collection[str]) -> dict[str, Written]:
    (rows,) = await look_up(db, by("radius_logins", "login", [(tenant_id, it) for it in logins], columns(Written)))
    return {each.login: each for each in (row_as(Written, row[1:]) for row in rows)}


async def lock(tx: Sql, tenant_id: str, login: str) -> Written | None:
    return (await lock_many(tx, tenant_id, [login])).get(login)


async def lock_many(tx: Sql, tenant_id: str, logins: Collection[str]) -> dict[str, Written]:
    locks = sorted(lock_id("written", tenant_id, login) for login in logins)  # In one order, against deadlock.
    await tx.execute(f"SELECT pg_advisory_xact_lock(id) FROM {unnested(('bigint',))} AS id", locks)
    return await read_many(tx, tenant_id, logins)


async def save(tx: Sql, *written: Written) -> None:
    await tx.execute(
        f"""INSERT INTO radius_logins ({columns(Written)})
            SELECT {columns(Written)} FROM json_populate_recordset(NULL::radius_logins, $1)
            ON CONFLICT (tenant_id, login) DO UPDATE
            SET (subscription_id, shut_at, expiration, rate_limit, timer, awaited, before_garden, refused_at)
              = (excluded.subscription_id, excluded.shut_at, excluded.expiration, excluded.rate_limit, excluded.timer,
                 excluded.awaited, excluded.before_garden, excluded.refused_at)""",
        written,
    )


async def forgo_waits(tx: Sql, tenant_id: str, now: datetime) -> None:
    """Call it before enabling the database. Logins that timed out while it was disabled are owed no time for that."""
    await tx.execute(
        """UPDATE radius_logins SET shut_at = $2 WHERE tenant_id = $1 AND shut_at IS NULL AND expiration < $2
           AND EXISTS (SELECT FROM radius_databases WHERE tenant_id = $1 AND NOT enabled)""",
        *(tenant_id, now),
    )


async def subscriptions_meant(db: Sql, tenant_id: str, ids: Sequence[str]) -> list[str]:
    """For the id of each subscription, or of an event about one."""
    (rows,) = await look_up(db, by("events", "id", [(tenant_id, id) for id in ids], "id, subject_id"))
    subjects = {id: subject_id for _, id, subject_id in rows}
    return [subjects.get(id, id) for id in ids]


async def logins_of(db: Sql, tenant_id: str, subscription_ids: Collection[str]) -> dict[str, list[str]]:
    """For each, the login that it has, then any that it has given up."""
    wanted = {(tenant_id, id) for id in subscription_ids}
    held, written = await look_up(
        db,
        by("subscriptions", "id", wanted, "id, login", "login IS NOT NULL"),
        by("radius_logins", "subscription_id", wanted, "subscription_id, login"),
    )
    logins: dict[str, list[str]] = {id: [] for id in subscription_ids}
    for _, id, login in dict.fromkeys(held + sorted(written)):
        logins[id].append(login)
    return logins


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


async def show_restoring(tx: Sql, tenant_id: str, subscription_ids: Collection[str], now: datetime) -> None:
    """A subscriber who may log in is not yet restored while the login is shut, or a session waits for its router.

    One whose login is refused stays so even if the end date passes, since that time is still owed.
    """
    # Disabling network access clears every mark. The lock makes it wait for this one, which would otherwise stay.
    await following.hold_set_up(tx, tenant_id)
    query = """
        SELECT subscription_id FROM wanted_access AS entitled
        WHERE tenant_id = wanted.tenant_id AND subscription_id = wanted.id
          AND EXISTS (SELECT FROM networks WHERE tenant_id = wanted.tenant_id AND enabled)
          AND EXISTS (SELECT FROM radius_logins WHERE tenant_id = wanted.tenant_id AND login = entitled.login AND (
              may_log_in AND (shut_at IS NOT NULL OR awaited <> '{}' OR (expiration < wanted.at AND expiration < until))
              OR refused_at IS NOT NULL AND status NOT IN ('suspended', 'cancelled')) OFFSET 0)"""
    wanted = {(tenant_id, id, now) for id in subscription_ids}
    (rows,) = await look_up(tx, Lookup(query, wanted, ("id text", "at timestamptz")))
    await restoring.mark(tx, tenant_id, dict.fromkeys(subscription_ids, False) | {id: True for _, id in rows}, now)
