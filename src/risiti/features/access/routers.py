"""The tenant's routers, as a resource."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any, Literal

import asyncpg
from pydantic import Field, IPvAnyAddress

from risiti import outbox
from risiti.common.fields import Form, Name
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.access import following
from risiti.features.access.forms import Host, Port, Secret, changes_in
from risiti.features.access.health import Watched
from risiti.features.access.model import Router
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.infra.net import guard
from risiti.tenants import evidence
from risiti.tenants.keys import Caller

Method = Annotated[
    Literal["disconnect", "coa"],
    Field(description="How an open session learns of a change: by logging in again, or by CoA. A cut-off disconnects."),
]


class NewRouter(Form):
    name: Name | None = Field(None, description="By default, its address.")
    address: Host
    port: Port = Field(1700, description="MikroTik's default. Most others use 3799.")
    secret: Secret
    nas_address: IPvAnyAddress | None = Field(None, description="As `radacct` shows it. By default, its address.")
    method: Method = "disconnect"


class RouterChange(Form):
    name: Name | None = None
    address: Host | None = None
    port: Port | None = None
    secret: Secret | None = None
    nas_address: IPvAnyAddress | None = None
    method: Method | None = None
    enabled: bool = True


class RouterView(Watched):
    topic = "router"

    name: str
    address: str
    port: int
    nas_address: IPvAnyAddress
    method: Method


async def create(engine: Engine, caller: Caller, form: NewRouter) -> RouterView:
    try:
        nas_address = form.nas_address or ip_address(form.address)
    except ValueError:
        raise Invalid("nas_address", "is needed when the address is a name.") from None
    values = form.model_dump() | {"name": form.name or form.address, "nas_address": nas_address, "enabled": True}
    insert = """INSERT INTO routers
                    (tenant_id, id, name, address, port, sealed, nas_address, method, enabled, created_at)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"""
    return await _save(engine, caller, new_id("rtr"), values, None, insert, engine.clock.now())


async def change(engine: Engine, caller: Caller, id: str, form: RouterChange) -> RouterView:
    changes = changes_in(form)
    update = """UPDATE routers SET
                    name = coalesce($3, name), address = coalesce($4, address), port = coalesce($5, port),
                    sealed = coalesce($6, sealed), nas_address = coalesce($7, nas_address),
                    method = coalesce($8, method), enabled = coalesce($9, enabled)
                WHERE tenant_id = $1 AND id = $2"""
    return await _save(engine, caller, id, changes, ", ".join(changes), update)


async def _save(
    engine: Engine, caller: Caller, id: str, values: dict[str, Any], changed: str | None, statement: str, *more: Any
) -> RouterView:
    if "address" in values:
        await guard.vet_host("address", values["address"], caller.tenant.may_reach(engine.settings))
    if "secret" in values:
        values["sealed"] = engine.vault.seal(values["secret"].encode(), id)
    given = map(values.get, ("name", "address", "port", "sealed", "nas_address", "method", "enabled"))
    with suppress(asyncpg.UniqueViolationError):
        async with engine.db.transaction() as tx:
            await tx.execute(statement, caller.tenant.id, id, *given, *more)
            now = engine.clock.now()
            await audit.write(tx, caller.actor, now, id, "created" if changed is None else "changed", changed)
            if "secret" in values or "address" in values or "port" in values:
                await evidence.forget(tx, caller.tenant.id, id)
            if values.get("enabled") or "nas_address" in values:  # No cut-off has reached its sessions yet.
                await outbox.enqueue(tx, [following.sweep_job(caller.tenant.id, id, now, only_shut=True)])
            return await get(tx, caller.tenant.id, id)
    raise Conflict("Another router has that NAS address, so their sessions could not be told apart.")


async def by_nas_address(db: Sql, tenant_id: str) -> dict[str, Router]:
    rows = await db.fetch(
        "SELECT id, name, nas_address, method FROM routers WHERE tenant_id = $1 AND enabled", tenant_id
    )
    return {str(row["nas_address"]): _router(row) for row in rows}


async def in_use(db: Sql, tenant_id: str, id: str) -> Router | None:
    row = await db.fetchrow("SELECT * FROM routers WHERE tenant_id = $1 AND id = $2 AND enabled", tenant_id, id)
    return _router(row) if row else None


def _router(row: Row) -> Router:
    return Router(row["id"], row["name"], updates_sessions=row["method"] == "coa")


async def row_of(db: Sql, tenant_id: str, id: str) -> Row:
    return await one(db, "router", "routers", tenant_id, id)


async def get(db: Sql, tenant_id: str, id: str) -> RouterView:
    return RouterView.model_validate(await row_of(db, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[RouterView]:
    return await page(db, RouterView.model_validate, "routers", tenant_id, paging)
