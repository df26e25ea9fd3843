"""Raises alerts for what is on the list of what needs attention, and for changes that staff should know of."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from risiti import outbox
from risiti.engine import Engine
from risiti.features.messages import alerts, listening
from risiti.features.messages.alerts import Alert
from risiti.infra.db import Sql
from risiti.outbox import Job, Later, events
from risiti.tenants import tenants
from risiti.tenants.attention import KINDS, Item

ReadList = Callable[[Sql, str, datetime], Awaitable[list[Item]]]

_EVERY = timedelta(minutes=1)


async def watch(engine: Engine, read_list: ReadList, job: Job) -> None:
    await _tell_troubles(engine, read_list, job.tenant_id)
    raise Later(engine.clock.now() + _EVERY)


async def about_event(engine: Engine, read_list: ReadList, job: Job) -> None:
    """An event about a trouble only has the list read sooner. A change is on no list, and is told each time."""
    event = await events.get(engine.db, job.tenant_id, job.subject_id) if job.subject_id else None
    if event is None or event.type in KINDS:
        await _tell_troubles(engine, read_list, job.tenant_id)
        return
    text, now = listening.ALERTING[event.type].format_map(event.data), engine.clock.now()
    alert = Alert(event.type, event.data.get("id", job.tenant_id), text, timedelta())
    async with engine.db.transaction() as tx:
        await outbox.finish(tx, job, now, await alerts.raise_(tx, await tenants.get(tx, job.tenant_id), alert, now))


async def _tell_troubles(engine: Engine, read_list: ReadList, tenant_id: str) -> None:
    items = await read_list(engine.db, tenant_id, engine.clock.now())
    now = engine.clock.now()  # After the reading, so that no trouble seems to have begun after its own alert.
    async with engine.db.transaction() as tx:
        tenant = await tenants.get(tx, tenant_id)
        for alert in filter(None, [await _held_alerts(tx, tenant_id, now), *(_alert_for(it, now) for it in items)]):
            await alerts.raise_(tx, tenant, alert, now)


def _alert_for(item: Item, now: datetime) -> Alert | None:
    kind = item.traits
    if not item.is_alerting or kind.alert_after is None or now - item.since < kind.alert_after:
        return None
    news_at = None if kind.repeats else item.worse_at or item.since
    return Alert(item.kind, item.subject, f"{item.summary} {item.advice}", kind.quiet, news_at)


async def _held_alerts(tx: Sql, tenant_id: str, now: datetime) -> Alert | None:
    if await alerts.is_busy(tx, tenant_id, now):
        return None
    held = await tx.fetch(
        "UPDATE alerts SET status = 'summarised' WHERE tenant_id = $1 AND status = 'held' RETURNING kind", tenant_id
    )
    kinds = ", ".join(sorted({row["kind"] for row in held}))
    text = f"Alerts held back: {len(held)} ({kinds}). See /v1/alerts."
    return Alert("alerts.held", tenant_id, text, timedelta()) if held else None
