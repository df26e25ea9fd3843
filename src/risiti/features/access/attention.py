"""Routers and RADIUS databases that cannot do their work, and the subscribers who are offline for it."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from risiti.common.counts import counted
from risiti.features.access import findings
from risiti.features.subscriptions import cutoffs
from risiti.infra.db import Sql
from risiti.tenants.attention import MOST, Item

_ROUTERS = "/console/setup/routers"
# For someone who has paid and is offline: by whether the tenant uses MikroTik routers, and has disabled them or RADIUS.
_ADVICE = {
    (False, False): "See “Check of logins”, mend the router or the RADIUS database, and retry any task that gave up.",
    (False, True): "Enable the RADIUS database.",
    (True, False): "Mend their router. If no router has their PPP secret, set the login's password.",
    (True, True): "Enable their router.",
}
_LOGINS = "/console/setup/logins"
_REPAIR = "See why, and preview the repair, under “Check of logins”."
_FOUND = {
    "logins.refused": ("paid for would be refused", _REPAIR),
    "logins.unpaid": ("cut off can still log in", _REPAIR),
    "logins.wrong_speed": ("paid for would get the wrong speed", _REPAIR),
    "logins.other_password": ("in RADIUS with a changed password may be refused", _REPAIR),
    "logins.no_password": ("unpaid would be refused after paying, for want of a password", "Set the passwords."),
    "logins.not_billed": ("on no subscription can log in", "Bill them, or shut them out under “Check of logins”."),
}


async def logins(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    """Those who stay online because cut-offs are off are left to the item about that."""
    for row in await db.fetch(
        """SELECT item, count(*), min(found.created_at) AS since, max(found.created_at) AS newest, min(login) AS first
           FROM login_findings AS found LEFT JOIN wanted_access USING (tenant_id, login), LATERAL (SELECT CASE
               WHEN kind IN ('wrong_speed', 'other_password', 'not_billed') THEN kind
               WHEN kind = 'unpaid_but_accepted' THEN CASE WHEN may_log_in IS NOT true THEN 'unpaid' END
               WHEN status IN ('active', 'grace') OR restoring_since IS NOT NULL THEN 'refused'
               WHEN status <> 'cancelled' THEN 'no_password' END AS item) AS sorted
           WHERE tenant_id = $1 AND item IS NOT NULL GROUP BY item ORDER BY item""",
        tenant_id,
    ):
        kind, count = f"logins.{row['item']}", row["count"]
        trouble, advice = _FOUND[kind]
        which = counted(count, "login that is", "logins that are")
        yield Item(
            kind=kind,
            subject=tenant_id,
            since=row["since"],
            worse_at=row["newest"],
            summary=f"{which} {trouble}: {row['first']}{' and others' if count > 1 else ''}.",
            advice=advice,
            link=_LOGINS,
        )
    if (last := await findings.last_audit(db, tenant_id)) and last["blind_spot"]:
        summary, advice = "The check of logins cannot see everything.", last["blind_spot"]
        yield Item(
            kind="logins.unseen", subject=tenant_id, since=last["since"], summary=summary, advice=advice, link=_LOGINS
        )


async def routers(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    query = "SELECT * FROM routers WHERE tenant_id = $1 AND enabled AND unreachable_since IS NOT NULL"
    for row in await db.fetch(query, tenant_id):
        yield Item(
            kind="router.unreachable",
            subject=row["id"],
            since=row["unreachable_since"],
            summary=f"Router {row['name']} does not answer, so people who paid may still be offline.",
            advice="Check its power, its address and its secret, then run its check.",
            link=f"{_ROUTERS}/{row['id']}",
        )


async def database(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    row = await db.fetchrow(
        """SELECT id, host, enabled, created_at, unreachable_since, failing_since, reason,
                  (SELECT max(created_at) FROM audit WHERE tenant_id = $1 AND subject_id = radius.id) AS changed_at
           FROM radius_databases AS radius
           LEFT JOIN evidence ON (evidence.tenant_id, subject_id, topic) = ($1, id, 'check')
           WHERE radius.tenant_id = $1""",
        tenant_id,
    )
    if row is None:
        switch = await db.fetchrow("SELECT * FROM cutoffs WHERE tenant_id = $1 AND state = 'on'", tenant_id)
        is_set_up = await db.fetchval("SELECT true FROM networks WHERE tenant_id = $1", tenant_id)
        if switch and not is_set_up and await has_logins(db, tenant_id):
            yield Item(
                kind="radius_database.missing",
                subject=tenant_id,
                since=switch["confirmed_at"],
                summary="Cut-offs are on, but there is no RADIUS database or MikroTik, so Risiti disconnects nobody.",
                advice="Connect one, unless your own program does the disconnecting.",
                link=_ROUTERS,
            )
        return

    def item(kind: str, since: datetime, summary: str, advice: str) -> Item:
        link = f"/console/setup/radius-databases/{row['id']}"
        return Item(kind=kind, subject=row["id"], since=since, summary=summary, advice=advice, link=link)

    if not row["enabled"]:
        if await has_logins(db, tenant_id) and not await _uses_mikrotik(db, tenant_id):
            summary = "The RADIUS database is disabled, so people who pay are not reconnected, and nobody is cut off."
            yield item("radius_database.disabled", row["changed_at"] or row["created_at"], summary, "Enable it.")
        return
    if row["unreachable_since"]:
        summary = f"The RADIUS database on {row['host']} does not answer, so no login can be restored."
        advice = "Check its server and its password, then run its check."
        yield item("radius_database.unreachable", row["unreachable_since"], summary, advice)
    if row["failing_since"]:
        advice = "Add the router, then run the database's check again."
        yield item("radius_database.check_failed", row["failing_since"], row["reason"], advice)


async def _uses_mikrotik(db: Sql, tenant_id: str) -> bool:
    return bool(await db.fetchval("SELECT kind = 'mikrotik' FROM networks WHERE tenant_id = $1", tenant_id))


async def cutoffs_off(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    since = await db.fetchval("SELECT created_at FROM networks WHERE tenant_id = $1 AND enabled", tenant_id)
    if since and (switch_now := await cutoffs.get(db, tenant_id, now)).state == "off" and switch_now.waiting:
        people = counted(switch_now.waiting, "person stays", "people stay")
        yield Item(
            kind="cutoffs.off",
            subject=tenant_id,
            since=since,
            summary=f"Cut-offs are off, so {people} online without paying.",
            advice="Check the end dates, then turn cut-offs on.",
            link="/console/setup/plans",
        )


async def has_logins(db: Sql, tenant_id: str) -> bool:
    query = "SELECT true FROM subscriptions WHERE tenant_id = $1 AND login IS NOT NULL AND enabled LIMIT 1"
    return bool(await db.fetchval(query, tenant_id))


async def shut_out(
    db: Sql, tenant_id: str, now: datetime, customer_ids: Sequence[str] | None = None
) -> AsyncIterator[Item]:
    uses_mikrotik = await _uses_mikrotik(db, tenant_id)
    # While network access is disabled, no job marks anyone as being restored. What it was last given still stands.
    for row in await db.fetch(
        """SELECT customer_id, name, min(since) AS since, bool_or(is_disabled) AS is_disabled FROM (
               SELECT customer_id, restoring_since AS since, false AS is_disabled FROM subscriptions
               WHERE tenant_id = $1 AND restoring_since IS NOT NULL
               UNION ALL
               SELECT customer_id, coalesce(late_since, shut_at, expiration), true
               FROM subscriptions JOIN radius_logins USING (tenant_id, login)
               WHERE tenant_id = $1 AND status IN ('active', 'grace') AND (shut_at IS NOT NULL OR expiration < $2)
                 AND EXISTS (SELECT FROM networks WHERE tenant_id = $1 AND NOT enabled)) AS offline
           JOIN customers ON (tenant_id, id) = ($1, customer_id)
           WHERE $3::text[] IS NULL OR customer_id = ANY ($3) GROUP BY 1, 2 ORDER BY 3 LIMIT $4""",
        *(tenant_id, now, customer_ids, MOST),
    ):
        yield Item(
            kind="subscription.shut_out",
            subject=row["customer_id"],
            since=row["since"],
            summary=f"{row['name']} has paid, and is not back online.",
            advice=_ADVICE[uses_mikrotik, row["is_disabled"]],
            link=f"/console/customers/{row['customer_id']}",
        )
