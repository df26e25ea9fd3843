"""Starts and stops logins following subscriptions, whichever way the tenant gives access."""

from datetime import datetime, timedelta
from typing import Literal

from risiti import outbox
from risiti.errors import Conflict
from risiti.features.access import findings
from risiti.features.subscriptions import restoring
from risiti.infra.db import Sql, lock_id

# These are the names of every backend's jobs. Waiting jobs and users' programs know them by the first backend's.
AUDIT_JOB = "radius.audit"
LOGIN_JOB = "radius.login"
SESSION_JOB = "radius.session"
SWEEP_JOB = "radius.sweep"

CHECK_JOB = "mikrotik.check"
AUDIT_EVERY = timedelta(minutes=15)
_LISTENS = {LOGIN_JOB: ["subscription.access_changed"], SWEEP_JOB: ["cutoffs.confirmed", "cutoffs.paused"]}


async def kind_in_use(db: Sql, tenant_id: str) -> Literal["radius", "mikrotik"] | None:
    query = "SELECT kind FROM networks WHERE tenant_id = $1 AND enabled"
    kind: Literal["radius", "mikrotik"] | None = await db.fetchval(query, tenant_id)
    return kind


async def follow_set_up(tx: Sql, tenant_id: str, saved_id: str, now: datetime) -> None:
    """Call it after saving a RADIUS database or a MikroTik router. While one is enabled, every login is written."""
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("network", tenant_id))
    both = "SELECT true FROM radius_databases AS radius JOIN mikrotik_routers AS router USING (tenant_id)"
    if await tx.fetchval(f"{both} WHERE tenant_id = $1 AND radius.enabled AND router.enabled", tenant_id):
        raise Conflict("Logins follow a RADIUS database or MikroTik routers, not both. Disable the other first.")
    if await kind_in_use(tx, tenant_id):
        for kind, types in _LISTENS.items():
            await outbox.listen(tx, tenant_id, kind, "", types)
        timer = outbox.NewJob(
            tenant_id=tenant_id, kind=AUDIT_JOB, once="timer", run_at=now + AUDIT_EVERY, created_at=now
        )
        await outbox.enqueue(tx, [sweep_job(tenant_id, saved_id, now), timer])
    else:
        for kind in _LISTENS:
            await outbox.stop_listening(tx, tenant_id, kind, "")
        await restoring.clear_all(tx, tenant_id)
        await findings.forget_all(tx, tenant_id)
        # From here on Risiti cannot tell who is served.
        query = "UPDATE radius_logins SET refused_at = NULL WHERE tenant_id = $1 AND refused_at IS NOT NULL"
        await tx.execute(query, tenant_id)


async def hold_set_up(tx: Sql, tenant_id: str) -> None:
    """Makes a change of the set-up wait for this transaction."""
    await tx.execute("SELECT pg_advisory_xact_lock_shared($1)", lock_id("network", tenant_id))


async def repeat_failed_checks(db: Sql, tenant_id: str, now: datetime) -> None:
    """What a router's check found stays on the attention list until a later check no longer finds it."""
    rows = await db.fetch(
        """SELECT id FROM mikrotik_routers AS router
           JOIN evidence ON (evidence.tenant_id, subject_id, topic) = ($1, id, 'check')
           WHERE router.tenant_id = $1 AND enabled AND failing_since IS NOT NULL""",
        tenant_id,
    )
    await outbox.enqueue(
        db,
        [
            outbox.NewJob(tenant_id=tenant_id, kind=CHECK_JOB, subject_id=id, run_at=now, created_at=now)
            for (id,) in rows
        ],
    )


def sweep_job(tenant_id: str, cause_id: str, now: datetime, **payload: bool) -> outbox.NewJob:
    return outbox.NewJob(
        tenant_id=tenant_id, kind=SWEEP_JOB, subject_id=cause_id, payload=payload, run_at=now, created_at=now
    )
