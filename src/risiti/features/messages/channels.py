"""A channel is a tenant's account at one SMS gateway or mail server."""

import json
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from risiti.common import phones
from risiti.common.fields import Form, Name, Url, View, line, parse
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.messages import listening, templates
from risiti.features.messages.gateways import GATEWAYS
from risiti.features.messages.gateways.gateway import Gateway, Letter, Medium, Outcome, Reach
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.infra.net import guard
from risiti.tenants import evidence
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant
from risiti.tenants.vault import LOST, IsLost

_RESTS = timedelta(minutes=5)  # How long a channel that failed goes to the back of the line.
_DESTINATION = ("host", "port", "security", "certificate")


def _known(gateway: str) -> str:
    if gateway not in GATEWAYS:
        raise ValueError(f"must be one of {', '.join(GATEWAYS)}")
    return gateway


class ChannelChange(Form):
    name: Name | None = None
    credentials: dict[str, Any] = Field({}, description="On a change, only the fields to replace. Null removes one.")
    base_url: Url | None = Field(None, description="Test tenants only: the simulated SMS gateway to call.")
    priority: int = Field(1, ge=0, le=100, description="Lower goes first. Among equals, the older does.")
    enabled: bool = True


class NewChannel(ChannelChange):
    gateway: Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": [*GATEWAYS]})]


class Trial(Form):
    to: Annotated[str, line(254)] = Field(description="A phone number or an email address, as the channel needs.")


class ChannelView(View):
    id: str
    gateway: str
    medium: Medium
    name: str
    settings: dict[str, Any] = Field(description="The credentials that are no secret.")
    base_url: str | None
    priority: int
    enabled: bool
    secret_lost: IsLost
    last_failure: Outcome | None = Field(description="Null once it sends again.")
    failed_at: datetime | None
    created_at: datetime


async def create(engine: Engine, caller: Caller, form: NewChannel) -> ChannelView:
    tenant, id, now = caller.tenant, new_id("chn"), engine.clock.now()
    gateway = await _vetted(engine, tenant, form.gateway, form.credentials, form.base_url)
    async with engine.db.transaction() as tx:
        await tx.execute(
            """INSERT INTO channels (tenant_id, id, gateway, medium, name, sealed, settings, base_url, priority,
                                     enabled, created_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)""",
            *(tenant.id, id, form.gateway, gateway.medium, form.name or form.gateway),
            *(_seal(engine, id, form.credentials), gateway.shown, form.base_url, form.priority, form.enabled, now),
        )
        await listening.tune(tx, tenant.id, now)
        await audit.write(tx, caller.actor, now, id, "created")
        return await get(tx, tenant.id, id)


async def change(engine: Engine, caller: Caller, id: str, form: ChannelChange) -> ChannelView:
    tenant, now, changes = caller.tenant, engine.clock.now(), form.model_dump(exclude_unset=True)
    old = await one(engine.db, "channel", "channels", tenant.id, id)
    new = {**old, **changes, "name": form.name or old["name"]}
    if form.credentials or new["base_url"] != old["base_url"]:
        merged = (old["settings"] if old["sealed"] == LOST else _unseal(engine, old)) | form.credentials
        credentials = {name: value for name, value in merged.items() if value is not None}
        gateway = await _vetted(engine, tenant, old["gateway"], credentials, new["base_url"])
        moved = any(gateway.shown.get(name) != old["settings"].get(name) for name in _DESTINATION)
        if (moved or new["base_url"] != old["base_url"]) and not gateway.secrets.keys() <= form.credentials.keys():
            raise Invalid("credentials", "must hold the secrets again, since a new address will receive them.")
        new |= {"sealed": _seal(engine, id, credentials), "settings": gateway.shown}
    async with engine.db.transaction() as tx:
        # Vetting asks DNS, so it ran without the lock.
        locked = await one(tx, "channel", "channels", tenant.id, id, "FOR NO KEY UPDATE")
        if any(locked[name] != old[name] for name in ("name", "sealed", "priority", "enabled")):
            raise Conflict("Someone else has just changed that channel. Try again.")
        await tx.execute(
            """UPDATE channels SET name = $3, sealed = $4, settings = $5, base_url = $6, priority = $7, enabled = $8
               WHERE tenant_id = $1 AND id = $2""",
            *(
                tenant.id,
                id,
                *(new[name] for name in ("name", "sealed", "settings", "base_url", "priority", "enabled")),
            ),
        )
        if new["sealed"] != old["sealed"]:
            await observe(tx, old, Outcome("sent"), now)  # What failed were other credentials.
            await evidence.forget(tx, tenant.id, id)
        await listening.tune(tx, tenant.id, now)
        await audit.write(tx, caller.actor, now, id, "changed", ", ".join(changes))
        return await get(tx, tenant.id, id)


async def try_out(engine: Engine, caller: Caller, id: str, form: Trial) -> Outcome:
    tenant, now = caller.tenant, engine.clock.now()
    channel = await one(engine.db, "channel", "channels", tenant.id, id)
    to = phones.e164(form.to, tenant.country, "to") if channel["medium"] == "sms" else form.to
    text = templates.marked(tenant, f"Messages from {tenant.name} can reach you.")
    outcome = await send(engine, tenant, channel, Letter(new_id("msg"), to, text, text, now))
    async with engine.db.transaction() as tx:
        await observe(tx, channel, outcome, now)
        await audit.write(tx, caller.actor, now, id, "tested", f"{to}: {outcome.result}")
    return outcome


async def in_order(db: Sql, tenant_id: str, now: datetime) -> list[Row]:
    """SMS before email, then by priority."""
    rows = await db.fetch(
        """SELECT * FROM channels WHERE tenant_id = $1 AND enabled
           ORDER BY medium = 'email', coalesce(failed_at > $2, false), priority, id""",
        *(tenant_id, now - _RESTS),
    )
    return list(rows)


async def send(engine: Engine, tenant: Tenant, channel: Row, letter: Letter) -> Outcome:
    gateway = GATEWAYS[channel["gateway"]].model_validate(_unseal(engine, channel))
    base_url = channel["base_url"] and channel["base_url"].rstrip("/")
    reach = Reach(engine.http, tenant.may_reach(engine.settings), engine.settings.provider_timeout_seconds, base_url)
    return await gateway.send(letter, reach)


async def observe(tx: Sql, channel: Row, outcome: Outcome, now: datetime) -> None:
    await tx.execute(
        """UPDATE channels SET last_failure = $3, failed_at = $4
           WHERE tenant_id = $1 AND id = $2 AND (failed_at IS NOT NULL OR $4::timestamptz IS NOT NULL)""",
        *(channel["tenant_id"], channel["id"], *((None, None) if outcome.healthy else (asdict(outcome), now))),
    )
    if outcome.healthy:
        await evidence.worked(tx, channel["tenant_id"], channel["id"], now)


async def _vetted(
    engine: Engine, tenant: Tenant, name: str, credentials: dict[str, Any], base_url: str | None
) -> Gateway:
    gateway, allowed = parse(GATEWAYS[name], credentials, "credentials"), tenant.may_reach(engine.settings)
    simulated = gateway.medium == "sms" and not tenant.live
    if base_url and not simulated:
        raise Invalid("base_url", "can be set only for an SMS gateway of a test tenant.")
    if simulated and not base_url:
        raise Invalid(
            "base_url", "is needed: a test tenant texts a simulator, never real phones. See `risiti sandbox`."
        )
    if base_url:
        await guard.vet_url("base_url", base_url, allowed)
    if gateway.own_host:
        await guard.vet_host("credentials.host", gateway.own_host, allowed)
    return gateway


def _seal(engine: Engine, id: str, credentials: dict[str, Any]) -> bytes:
    return engine.vault.seal(json.dumps(credentials).encode(), id)


def _unseal(engine: Engine, channel: Row) -> dict[str, Any]:
    return dict(json.loads(engine.vault.unseal(channel["sealed"], channel["id"])))


async def get(db: Sql, tenant_id: str, id: str) -> ChannelView:
    return ChannelView.model_validate(await one(db, "channel", "channels", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[ChannelView]:
    return await page(db, ChannelView.model_validate, "channels", tenant_id, paging)
