"""The tenant's MikroTik routers, as a resource. While one is enabled, logins follow subscriptions."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated

import asyncpg
from pydantic import AfterValidator, Field

from risiti.common.fields import Form, Name, View, line
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.access import following
from risiti.features.access.forms import Host, Port, Secret, changes_in, require_unchanged
from risiti.features.access.health import Unreachable, Watched, watching
from risiti.features.access.mikrotik import api, ppp
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.infra.net import guard
from risiti.tenants import evidence, tenants
from risiti.tenants.keys import Caller


def _fingerprint(typed: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digits := re.sub(r"[\s:]", "", typed).lower()):
        raise ValueError("must be the 64 hex digits that `/certificate print detail` shows.")
    return digits


Fingerprint = Annotated[
    str,
    Field(max_length=200, description="The SHA-256 of the router's certificate. No other is sent the password."),
    AfterValidator(_fingerprint),
]
User = Annotated[str, line(64)]


class MikrotikAddress(Form):
    address: Host
    port: Port = Field(8729, description="That of the service `api-ssl`.")


class MikrotikLogin(MikrotikAddress):
    name: Name | None = Field(None, description="By default, its address.")
    user: User
    password: Secret = Field(repr=False)


class NewMikrotikRouter(MikrotikLogin):
    fingerprint: Fingerprint


class MikrotikRouterChange(Form):
    name: Name | None = None
    address: Host | None = None
    port: Port | None = None
    user: User | None = None
    password: Secret | None = Field(None, repr=False)
    fingerprint: Fingerprint | None = None
    enabled: bool = True


class Certificate(View):
    fingerprint: str = Field(description="Compare it with the router's own `/certificate print detail`.")


class MikrotikRouterView(Watched):
    topic = "mikrotik_router"

    name: str
    address: str
    port: int
    user: str = Field(validation_alias="username")
    fingerprint: str


async def certificate(engine: Engine, caller: Caller, form: MikrotikAddress) -> Certificate:
    async with _vetting(engine, caller, form) as target:
        return Certificate(fingerprint=await api.fingerprint_at(target))


async def create(engine: Engine, caller: Caller, form: NewMikrotikRouter) -> MikrotikRouterView:
    await _vet(engine, caller, form)
    return await _save(engine, caller, new_id("mtk"), form, True)


async def change(engine: Engine, caller: Caller, id: str, form: MikrotikRouterChange) -> MikrotikRouterView:
    row, changes = await row_of(engine.db, caller.tenant.id, id), changes_in(form)
    if changes == {"enabled": False}:  # This must work while the router is down, or its password is lost.
        return await _disable(engine, caller, id)
    if changes.get("fingerprint", row["fingerprint"]) != row["fingerprint"] and not form.password:
        raise Invalid("password", "is needed again, since the stored one is sent only to the confirmed certificate.")
    old = {name: row[name] for name in ("name", "address", "port", "fingerprint")} | {"user": row["username"]}
    password, enabled = form.password or _password(engine, row), bool(changes.get("enabled", row["enabled"]))
    new = NewMikrotikRouter(**old, password=password).model_copy(update=changes)
    if enabled or changes.keys() - {"enabled", "name"}:
        await _vet(engine, caller, new)
    return await _save(engine, caller, id, new, enabled, ", ".join(changes), row)


async def _disable(engine: Engine, caller: Caller, id: str) -> MikrotikRouterView:
    tenant_id, now = caller.tenant.id, engine.clock.now()
    async with engine.db.transaction() as tx:
        await tx.execute("UPDATE mikrotik_routers SET enabled = false WHERE tenant_id = $1 AND id = $2", tenant_id, id)
        await following.follow_set_up(tx, tenant_id, id, now)
        await audit.write(tx, caller.actor, now, id, "changed", "enabled")
        return await get(tx, tenant_id, id)


@asynccontextmanager
async def _vetting(engine: Engine, caller: Caller, form: MikrotikAddress) -> AsyncIterator[api.Target]:
    allowed = caller.tenant.may_reach(engine.settings)
    await guard.vet_host("address", form.address, allowed)
    try:
        yield api.Target(form.address, form.port, allowed)
    except Unreachable as error:
        raise Invalid("address", str(error)) from None


async def _vet(engine: Engine, caller: Caller, form: NewMikrotikRouter) -> None:
    account = api.Account(form.fingerprint, form.user, form.password)
    async with _vetting(engine, caller, form) as target, api.connect(target, account) as router:
        try:
            await ppp.try_out(router)
        except api.Trap as trap:
            raise Invalid("user", f"cannot change PPP secrets: {trap}. It needs read, write and api.") from None


async def _save(
    engine: Engine,
    caller: Caller,
    id: str,
    form: NewMikrotikRouter,
    enabled: bool,
    changed: str | None = None,
    was: Row | None = None,
) -> MikrotikRouterView:
    tenant_id, now = caller.tenant.id, engine.clock.now()
    try:
        async with engine.db.transaction() as tx:
            if was:
                await require_unchanged(tx, "router", "mikrotik_routers", was)
            if enabled:  # It has just been vetted.
                await evidence.worked(tx, tenant_id, id, now)
            await tx.execute(
                """INSERT INTO mikrotik_routers
                       (tenant_id, id, name, address, port, username, sealed, fingerprint, enabled, created_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
                   ON CONFLICT (tenant_id, id) DO UPDATE
                   SET (name, address, port, username, sealed, fingerprint, enabled) = ($3, $4, $5, $6, $7, $8, $9)""",
                *(tenant_id, id, form.name or form.address, form.address, form.port, form.user),
                *(engine.vault.seal(form.password.encode(), id), form.fingerprint, enabled, now),
            )
            await following.follow_set_up(tx, tenant_id, id, now)
            await audit.write(tx, caller.actor, now, id, "created" if changed is None else "changed", changed)
            return await get(tx, tenant_id, id)
    except asyncpg.UniqueViolationError:
        raise Conflict(
            "A router with that certificate is in use already, here or by another tenant. "
            "A router cannot be shared, and each needs a certificate of its own."
        ) from None


@asynccontextmanager
async def opened(engine: Engine, row: Row) -> AsyncIterator[api.Connection]:
    allowed = (await tenants.get(engine.db, row["tenant_id"])).may_reach(engine.settings)
    account = api.Account(row["fingerprint"], row["username"], _password(engine, row))
    async with (
        watching(engine, MikrotikRouterView, row),
        api.connect(api.Target(row["address"], row["port"], allowed), account) as router,
    ):
        try:
            yield router
        except api.Trap as trap:
            if "permission" not in str(trap):  # Any other refusal is about one login, and not the whole router.
                raise
            raise Unreachable(f"On {row['name']}, {row['username']} needs read, write and api: {trap}.") from None


def _password(engine: Engine, row: Row) -> str:
    return engine.vault.unseal(row["sealed"], row["id"]).decode()


async def in_use(db: Sql, tenant_id: str) -> Sequence[Row]:
    return await db.fetch("SELECT * FROM mikrotik_routers WHERE tenant_id = $1 AND enabled ORDER BY id", tenant_id)


async def every(db: Sql, tenant_id: str) -> list[MikrotikRouterView]:
    rows = await db.fetch("SELECT * FROM mikrotik_routers WHERE tenant_id = $1 ORDER BY NOT enabled, name", tenant_id)
    return [MikrotikRouterView.model_validate(dict(row)) for row in rows]


async def row_of(db: Sql, tenant_id: str, id: str) -> Row:
    return await one(db, "router", "mikrotik_routers", tenant_id, id)


async def get(db: Sql, tenant_id: str, id: str) -> MikrotikRouterView:
    return MikrotikRouterView.model_validate(await row_of(db, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[MikrotikRouterView]:
    return await page(db, MikrotikRouterView.model_validate, "mikrotik_routers", tenant_id, paging)
