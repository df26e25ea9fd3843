"""A timer that looks for the troubles that no event announces."""

from datetime import datetime, timedelta

from risiti.engine import Engine
from risiti.features.messages import alerts, messages
from risiti.features.messages.alerts import Alert
from risiti.infra.db import Sql
from risiti.outbox import Job, Later
from risiti.tenants import tenants

_EVERY = timedelta(minutes=5)
_DAY = timedelta(days=1)
_LOOKS_BACK = timedelta(days=7)  # For a tenant who has never had this alert.


async def watch(engine: Engine, job: Job) -> None:
    now = engine.clock.now()
    async with engine.db.transaction() as tx:
        tenant = await tenants.get(tx, job.tenant_id)
        for look in (_held_alerts, _dead_jobs, _gaps, _differences, _ageing_reviews):
            if alert := await look(tx, tenant.id, now):
                await alerts.raise_(tx, tenant, alert, now)
    raise Later(now + _EVERY)


async def _held_alerts(tx: Sql, tenant_id: str, now: datetime) -> Alert | None:
    if await alerts.is_busy(tx, tenant_id, now):
        return None
    held = await tx.fetch(
        "UPDATE alerts SET status = 'summarised' WHERE tenant_id = $1 AND status = 'held' RETURNING kind", tenant_id
    )
    text = f"Alerts held back: {len(held)} ({_listed({row['kind'] for row in held})}). See /v1/alerts."
    return Alert("alerts.held", tenant_id, text, timedelta()) if held else None


async def _dead_jobs(tx: Sql, tenant_id: str, now: datetime) -> Alert | None:
    # Not an alert's own job, or each alert that cannot be sent would raise the next.
    dead = await tx.fetch(
        """SELECT kind, count(*) FROM jobs
           WHERE tenant_id = $1 AND status = 'dead' AND finished_at > $2 AND (kind, lane) <> ($3, 'alert')
           GROUP BY kind""",
        *(tenant_id, await _since(tx, tenant_id, "jobs.dead", now), messages.SEND_JOB),
    )
    count, kinds = sum(row["count"] for row in dead), _listed({row["kind"] for row in dead})
    text = f"Jobs that gave up: {count} ({kinds}). See /v1/jobs?status=dead, and replay them."
    return Alert("jobs.dead", tenant_id, text) if dead else None


async def _gaps(tx: Sql, tenant_id: str, now: datetime) -> Alert | None:
    """These reviews cannot wait a day: what no pull has covered, the provider soon forgets."""
    gaps = await tx.fetch(
        """SELECT summary FROM reviews
           WHERE tenant_id = $1 AND status = 'open' AND kind = 'reconciliation_gap' AND created_at > $2 ORDER BY id""",
        *(tenant_id, await _since(tx, tenant_id, "reconciliation.gap", now)),
    )
    count = f"{len(gaps)} gaps. The first: " if len(gaps) > 1 else ""
    return Alert("reconciliation.gap", tenant_id, count + gaps[0]["summary"]) if gaps else None


async def _differences(tx: Sql, tenant_id: str, now: datetime) -> Alert | None:
    names = await tx.fetch(
        """SELECT name FROM connections WHERE tenant_id = $1 AND id IN (
               SELECT connection_id FROM reports WHERE tenant_id = $1 AND NOT agrees AND created_at > $2)""",
        *(tenant_id, await _since(tx, tenant_id, "reconciliation.differs", now)),
    )
    text = f"The books disagree with {_listed({row['name'] for row in names})}. See /v1/reports?agrees=false."
    return Alert("reconciliation.differs", tenant_id, text, _DAY) if names else None


async def _ageing_reviews(tx: Sql, tenant_id: str, now: datetime) -> Alert | None:
    count = await tx.fetchval(
        "SELECT count(*) FROM reviews WHERE tenant_id = $1 AND status = 'open' AND created_at < $2",
        *(tenant_id, now - _DAY),
    )
    text = f"Reviews open for over a day: {count}. Someone may have paid for nothing. See /v1/reviews?status=open."
    return Alert("reviews.ageing", tenant_id, text, _DAY) if count else None


async def _since(tx: Sql, tenant_id: str, kind: str, now: datetime) -> datetime:
    return await alerts.last_raised(tx, tenant_id, kind, tenant_id) or now - _LOOKS_BACK


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
