"""Delivers one event to one endpoint."""

from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from risiti.audit import Actor
from risiti.engine import Engine
from risiti.net.http import NoAnswer, NotSent
from risiti.notify import endpoints, signing
from risiti.outbox import GiveUp, Job, Retry
from risiti.outbox.events import EventView


async def deliver(engine: Engine, job: Job) -> str:
    (row,) = await engine.db.fetch(
        """SELECT event.id, event.type, event.data, event.created_at, tenant.allow_networks,
                  endpoint.url, endpoint.enabled, endpoint.sealed, endpoint.previous, endpoint.previous_until
           FROM tenants AS tenant, endpoints AS endpoint, events AS event
           WHERE tenant.id = $1 AND (endpoint.tenant_id, endpoint.id) = ($1, $2)
             AND (event.tenant_id, event.id) = ($1, $3)""",
        *(job.tenant_id, job.lane, job.subject_id),
    )
    if not row["enabled"]:
        raise GiveUp("The endpoint is disabled.")
    now, body = engine.clock.now(), EventView.model_validate(dict(row)).model_dump_json().encode()
    sealed = [row["sealed"], *([row["previous"]] if row["previous"] and now < row["previous_until"] else [])]
    headers = signing.headers([engine.vault.unseal(each, job.lane) for each in sealed], row["id"], now, body)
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
        raise Retry(str(error)) from None
    if reply.ok:
        return f"HTTP {reply.status}"
    if reply.status == 410:
        await endpoints.save_change(
            engine, Actor.engine(job.tenant_id), job.lane, endpoints.EndpointChange(enabled=False)
        )
        raise GiveUp("HTTP 410, so the endpoint is now disabled.")
    raise Retry(f"HTTP {reply.status}", _seconds_asked(reply.headers.get("retry-after", ""), now))


def _seconds_asked(retry_after: str, now: datetime) -> float:
    with suppress(ValueError, TypeError):
        return (
            float(retry_after)
            if retry_after.isdecimal()
            else (parsedate_to_datetime(retry_after) - now).total_seconds()
        )
    return 0
