"""The merchant's endpoints, which are sent events."""

import secrets
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field

from risiti import outbox
from risiti.common.fields import Form, Url, View
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.webhooks import signing
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, one, page
from risiti.infra.net import guard
from risiti.outbox import events, jobs
from risiti.outbox.event_types import EventType
from risiti.outbox.jobs import JobView
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import move_expiries
from risiti.tenants import evidence
from risiti.tenants.keys import Caller
from risiti.tenants.vault import IsLost

DELIVER_JOB = "webhook.deliver"
_OLD_SECRET_LASTS = timedelta(hours=24)

Types = Annotated[
    list[EventType] | None, Field(min_length=1, max_length=100, description="The event types to send. Null: all.")
]


class NewEndpoint(Form):
    url: Url
    types: Types = None


class EndpointChange(Form):
    url: Url | None = None
    types: Types = None
    enabled: bool = True


class EndpointView(View):
    id: str
    url: str
    types: list[str] | None
    enabled: bool
    secret_lost: IsLost
    created_at: datetime


class IssuedEndpoint(EndpointView):
    secret: str


async def create(engine: Engine, caller: Caller, form: NewEndpoint) -> IssuedEndpoint:
    await guard.vet_url("url", form.url, caller.tenant.may_reach(engine.settings))
    id, secret, now = new_id("end"), secrets.token_bytes(32), engine.clock.now()
    async with engine.db.transaction() as tx:
        await tx.execute(
            """INSERT INTO endpoints (tenant_id, id, url, types, sealed, enabled, created_at)
               VALUES ($1, $2, $3, $4, $5, true, $6)""",
            *(caller.tenant.id, id, form.url, form.types, engine.vault.seal(secret, id), now),
        )
        await outbox.listen(tx, caller.tenant.id, DELIVER_JOB, id, form.types)
        await audit.write(tx, caller.actor, now, id, "created")
        return await _issued(tx, caller.tenant.id, id, secret)


async def change(engine: Engine, caller: Caller, id: str, form: EndpointChange) -> EndpointView:
    if form.url:
        await guard.vet_url("url", form.url, caller.tenant.may_reach(engine.settings))
    return await save_change(engine, caller.actor, id, form)


async def save_change(engine: Engine, actor: Actor, id: str, form: EndpointChange) -> EndpointView:
    changes = form.model_dump(exclude_unset=True)
    async with engine.db.transaction() as tx:
        old = await one(tx, "endpoint", "endpoints", actor.tenant_id, id, "FOR NO KEY UPDATE")
        new = EndpointView.model_validate({**old, **changes, "url": form.url or old["url"]})
        await tx.execute(
            "UPDATE endpoints SET url = $3, types = $4, enabled = $5 WHERE tenant_id = $1 AND id = $2",
            *(actor.tenant_id, id, new.url, new.types, new.enabled),
        )
        if new.url != old["url"]:
            await evidence.forget(tx, actor.tenant_id, id)
        if new.enabled:
            await outbox.listen(tx, actor.tenant_id, DELIVER_JOB, id, new.types)
        else:
            await outbox.stop_listening(tx, actor.tenant_id, DELIVER_JOB, id)
        await audit.write(tx, actor, engine.clock.now(), id, "changed", ", ".join(changes))
    return new


async def rotate(engine: Engine, caller: Caller, id: str) -> IssuedEndpoint:
    secret, now = secrets.token_bytes(32), engine.clock.now()
    async with engine.db.transaction() as tx:
        await tx.execute(
            """UPDATE endpoints SET previous = nullif(sealed, ''), previous_until = $4, sealed = $3
               WHERE tenant_id = $1 AND id = $2""",
            *(caller.tenant.id, id, engine.vault.seal(secret, id), now + _OLD_SECRET_LASTS),
        )
        await audit.write(tx, caller.actor, now, id, "rotated")
        return await _issued(tx, caller.tenant.id, id, secret)


async def forget_previous_secrets(tx: Sql) -> None:
    await tx.execute("UPDATE endpoints SET previous = NULL")


async def rewind(tx: Sql, leap: Leap) -> None:
    await move_expiries(tx, "endpoints", leap, "previous_until")


async def replay_event(engine: Engine, caller: Caller, event_id: str) -> list[JobView]:
    """Sends an event again, under the same id, to each endpoint that takes its type now."""
    tenant_id, now = caller.tenant.id, engine.clock.now()
    async with engine.db.transaction() as tx:
        event = await events.get(tx, tenant_id, event_id)
        takers = await tx.fetch(
            "SELECT id FROM endpoints WHERE tenant_id = $1 AND enabled AND (types IS NULL OR $2 = ANY (types))",
            *(tenant_id, event.type),
        )
        if not takers:
            raise Conflict(f"No enabled endpoint takes {event.type} events.")
        deliveries = [events.job_for(tenant_id, event.id, DELIVER_JOB, row["id"], now) for row in takers]
        await outbox.enqueue(tx, deliveries)
        await audit.write(tx, caller.actor, now, event.id, "replayed")
        return [await jobs.get(tx, tenant_id, job.id) for job in deliveries]


async def _issued(tx: Sql, tenant_id: str, id: str, secret: bytes) -> IssuedEndpoint:
    return IssuedEndpoint(secret=signing.display(secret), **(await get(tx, tenant_id, id)).model_dump())


async def get(db: Sql, tenant_id: str, id: str) -> EndpointView:
    return EndpointView.model_validate(await one(db, "endpoint", "endpoints", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[EndpointView]:
    return await page(db, EndpointView.model_validate, "endpoints", tenant_id, paging)
