"""Delivers one event to one endpoint."""

from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from risiti.common.batching import batched
from risiti.engine import Engine
from risiti.features.webhooks import endpoints, signing
from risiti.infra.audit import Actor
from risiti.infra.db import Database, DatabaseDown, Row, Sql, insert_together, unnested
from risiti.infra.net.http import NoAnswer, NotSent
from risiti.outbox import GiveUp, Job, Retry
from risiti.outbox.events import EventView
from risiti.tenants import evidence

_PARCELS = f"""
    SELECT wanted.job, event.*, endpoint.*, (SELECT allow_networks FROM tenants WHERE id = wanted.tenant)
    FROM {unnested(("text",) * 4)} AS wanted(job, tenant, endpoint, event),
    LATERAL (SELECT id, type, data, created_at FROM events
             WHERE tenant_id = wanted.tenant AND id = wanted.event OFFSET 0) AS event,
    LATERAL (SELECT url, enabled, sealed, previous, previous_until FROM endpoints
             WHERE tenant_id = wanted.tenant AND id = wanted.endpoint OFFSET 0) AS endpoint"""


@batched
async def _parcel(db: Database, jobs: list[Job]) -> list[Row | None]:
    """What each delivery needs. Jobs that were claimed together start together, and share one query."""
    wanted = zip(*((job.id, job.tenant_id, job.lane, job.subject_id) for job in jobs), strict=True)
    found = {row["job"]: row for row in await db.fetch(_PARCELS, *wanted)}
    return [found.get(job.id) for job in jobs]


async def deliver(engine: Engine, job: Job) -> str:
    if (row := await _parcel(engine.db, job)) is None:
        raise GiveUp("The event or the endpoint is no longer there.")
    if not row["enabled"]:
        raise GiveUp("The endpoint is disabled.")
    now, body = engine.clock.now(), EventView.model_validate(dict(row)).model_dump_json().encode()
    sealed = [row["sealed"], *([row["previous"]] if row["previous"] and now < row["previous_until"] else [])]
    sent_at = engine.clock.real_now()
    headers = signing.headers([engine.vault.unseal(each, job.lane) for each in sealed], row["id"], sent_at, body)
    http = engine.http.reaching((*engine.settings.allow_networks, *row["allow_networks"]))
    try:
        reply = await http.request(
            "POST",
            row["url"],
            data=body,
            headers=headers | {"content-type": "application/json"},
            keep_bytes=4096,
        )
    except (NotSent, NoAnswer) as error:
        await observe(engine.db, job.tenant_id, job.lane, now, None)
        raise Retry(str(error)) from None
    await observe(engine.db, job.tenant_id, job.lane, now, reply.status)
    if reply.ok:
        return f"HTTP {reply.status}"
    if reply.status == 410:
        await endpoints.save_change(
            engine, Actor.engine(job.tenant_id), job.lane, endpoints.EndpointChange(enabled=False)
        )
        raise GiveUp("HTTP 410, so the endpoint is now disabled.")
    raise Retry(f"HTTP {reply.status}", _seconds_asked(reply.headers.get("retry-after", ""), sent_at))


async def observe(db: Database, tenant_id: str, endpoint_id: str, now: datetime, status: int | None) -> None:
    """Notes how the endpoint answered. With no status, it did not."""
    with suppress(DatabaseDown):  # What has been delivered must not be sent again for this.
        if status and 200 <= status < 300:
            if evidence.take_turn(endpoint_id, now):
                await _note_success(db, evidence.Success(tenant_id, endpoint_id, now))
        else:
            reason = f"It answers with error {status}." if status else "It cannot be reached, or does not answer."
            await evidence.failed(db, tenant_id, endpoint_id, now, reason)


@batched
async def _note_success(db: Sql, successes: list[evidence.Success]) -> list[None]:
    await insert_together(db, evidence.noted(successes))
    return [None] * len(successes)


def _seconds_asked(retry_after: str, now: datetime) -> float:
    with suppress(ValueError, TypeError):
        return (
            float(retry_after)
            if retry_after.isdecimal()
            else (parsedate_to_datetime(retry_after) - now).total_seconds()
        )
    return 0
