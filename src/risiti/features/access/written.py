"""Our record of what each login was last given, and of who is paid up but not yet restored."""

from dataclasses import astuple, dataclass, field
from datetime import datetime

from risiti.infra.db import Sql, columns, lock_id


@dataclass(frozen=True, slots=True)
class Written:
    tenant_id: str
    login: str
    subscription_id: str
    shut_at: datetime | None
    expiration: datetime | None
    rate_limit: str | None
    timer: datetime | None
    awaited: list[str] = field(default_factory=list)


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
        f"""INSERT INTO radius_logins ({columns(Written)}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (tenant_id, login) DO UPDATE
            SET (subscription_id, shut_at, expiration, rate_limit, timer, awaited) = ($3, $4, $5, $6, $7, $8)""",
        *astuple(written),
    )


async def logins_of(db: Sql, tenant_id: str, subscription_id: str) -> list[str]:
    """The one that it has, then any that it has given up."""
    rows = await db.fetch(
        """SELECT login FROM (
               SELECT login, 0 AS rank FROM wanted_access WHERE tenant_id = $1 AND subscription_id = $2
               UNION ALL SELECT login, 1 FROM radius_logins WHERE tenant_id = $1 AND subscription_id = $2) AS logins
           WHERE login IS NOT NULL GROUP BY login ORDER BY min(rank), login""",
        *(tenant_id, subscription_id),
    )
    return [row["login"] for row in rows]


async def show_restoring(tx: Sql, tenant_id: str, subscription_id: str, now: datetime) -> None:
    """A subscriber who may log in is not yet restored while the login is shut, or a session waits for its router."""
    await tx.execute(
        """UPDATE subscriptions
           SET restoring_since = CASE WHEN restoring_since IS NULL THEN coalesce(late_since, $3) END
           WHERE tenant_id = $1 AND id = $2 AND (restoring_since IS NOT NULL) <> EXISTS (
               SELECT FROM wanted_access AS wanted
               JOIN radius_logins USING (tenant_id, login) JOIN radius_databases USING (tenant_id)
               WHERE tenant_id = $1 AND wanted.subscription_id = $2 AND may_log_in AND enabled
                 AND (shut_at IS NOT NULL OR awaited <> '{}'))""",
        *(tenant_id, subscription_id, now),
    )
