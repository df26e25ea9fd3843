"""Alerts to the tenant's own staff: few enough to be read, and none lost without a word."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from risiti.common import phones
from risiti.common.fields import Email, Form, Phone, View, not_among
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.messages import listening, messages, templates
from risiti.features.messages.messages import NewMessage
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Sql, lock_id, one, page
from risiti.outbox import NewJob, enqueue
from risiti.tenants import attention
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

HOUR = timedelta(hours=1)
PER_HOUR = 10  # A power cut takes many routers at once. The rest are held, then counted in one alert.
_TEXT_LENGTH = 280  # With the tenant's name, about two SMS parts.
_ALERTING = [name for name, kind in attention.KINDS.items() if kind.alert_after is not None]
KINDS = (*_ALERTING, *listening.ALERTING, "alerts.held")


@dataclass(frozen=True, slots=True)
class Alert:
    kind: str
    about_id: str
    text: str
    quiet: timedelta = HOUR
    """For this long, another of its kind about the same thing is dropped."""
    news_at: datetime | None = None
    """It is dropped too if one has been raised since then."""


class Contacts(Form):
    phones: list[Phone] = Field([], max_length=10)
    emails: list[Email] = Field([], max_length=10)


class AlertView(View):
    id: str
    kind: str
    about: str = Field(validation_alias="about_id")
    text: str
    status: Literal["raised", "held", "summarised"]
    created_at: datetime


async def raise_(tx: Sql, tenant: Tenant, alert: Alert, now: datetime) -> str:
    """Returns a note of what became of it."""
    staff = await contacts(tx, tenant.id)
    if not (staff.phones or staff.emails):
        return "There is nobody to alert."
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("alerts", tenant.id))
    last = await last_raised(tx, tenant.id, alert.kind, alert.about_id)
    if last and now - last < alert.quiet:
        return "The same alert was raised a short while ago."
    if last and alert.news_at and alert.news_at <= last:
        return "It has been told already."
    id, text, held = new_id("alr"), alert.text[:_TEXT_LENGTH], await is_busy(tx, tenant.id, now)
    await tx.execute(
        """INSERT INTO alerts (tenant_id, id, kind, about_id, text, status, created_at)
           VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        *(tenant.id, id, alert.kind, alert.about_id, text, "held" if held else "raised", now),
    )
    if held:
        return f"Held {id}, as there were {PER_HOUR} alerts within the hour."
    # Each is told on its own, so that a channel that fails silences only itself.
    for phone, email in [*((each, None) for each in staff.phones), *((None, each) for each in staff.emails)]:
        message = NewMessage(
            tenant_id=tenant.id,
            kind="alert",
            once=f"{id}:{phone or email}",
            about_id=id,
            phone=phone,
            email=email,
            subject=templates.marked(tenant, f"Alert for {tenant.name}: {alert.kind}"),
            text=templates.marked(tenant, f"{tenant.name}: {text}"),
            avoid_channel=alert.about_id if alert.kind.startswith("channel.") else None,
            created_at=now,
        )
        await messages.queue(tx, message)
    return f"Raised {id}."


async def look_now(tx: Sql, tenant_id: str, now: datetime) -> None:
    """Has the list of what needs attention read at once, for a trouble that no event announces."""
    staff = await contacts(tx, tenant_id)
    if staff.phones or staff.emails:
        await enqueue(tx, [NewJob(tenant_id=tenant_id, kind=listening.ALERT_JOB, run_at=now, created_at=now)])


async def last_raised(db: Sql, tenant_id: str, kind: str, about_id: str) -> datetime | None:
    at: datetime | None = await db.fetchval(
        "SELECT max(created_at) FROM alerts WHERE (tenant_id, kind, about_id) = ($1, $2, $3)", tenant_id, kind, about_id
    )
    return at


async def is_busy(db: Sql, tenant_id: str, now: datetime) -> bool:
    raised: int = await db.fetchval(
        "SELECT count(*) FROM alerts WHERE tenant_id = $1 AND status = 'raised' AND created_at > $2",
        *(tenant_id, now - HOUR),
    )
    return raised >= PER_HOUR


async def contacts(db: Sql, tenant_id: str) -> Contacts:
    row = await db.fetchrow("SELECT phones, emails FROM alert_contacts WHERE tenant_id = $1", tenant_id)
    return Contacts(**(row or {}))


async def change_contacts(engine: Engine, caller: Caller, form: Contacts) -> Contacts:
    tenant, now = caller.tenant, engine.clock.now()
    form.phones[:] = [phones.e164(each, tenant.country, f"phones.{at}") for at, each in enumerate(form.phones)]
    async with engine.db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(tenant.id, "alert contacts"))
        new = (await contacts(tx, tenant.id)).model_copy(update=form.model_dump(exclude_unset=True))
        await tx.execute(
            """INSERT INTO alert_contacts (tenant_id, phones, emails) VALUES ($1, $2, $3)
               ON CONFLICT (tenant_id) DO UPDATE SET phones = $2, emails = $3""",
            *(tenant.id, new.phones, new.emails),
        )
        await listening.tune(tx, tenant.id, now)
        await audit.write(
            tx, caller.actor, now, tenant.id, "alert_contacts_changed", ", ".join(new.phones + new.emails)
        )
    return new


async def get(db: Sql, tenant_id: str, id: str) -> AlertView:
    return AlertView.model_validate(await one(db, "alert", "alerts", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, kind: str | None) -> Page[AlertView]:
    if kind and kind not in KINDS:
        raise Invalid("kind", not_among(kind, set(KINDS), "a kind of alert"))
    return await page(db, AlertView.model_validate, "alerts", tenant_id, paging, {"kind = ?": kind})
