"""The tenant's RADIUS database, as a resource. While it is enabled, logins follow subscriptions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
from pydantic import Field

from risiti.common.fields import Form
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.access import following, store
from risiti.features.access.forms import Host, Port, Secret, changes_in, require_unchanged
from risiti.features.access.health import Unreachable, Watched, watching
from risiti.features.access.radius import connecting, stock
from risiti.features.access.radius.connecting import Connection, Identifier, Kind, Server, Tls
from risiti.infra import audit
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.infra.net import guard
from risiti.tenants import evidence, tenants
from risiti.tenants.keys import Caller


class NewRadiusDatabase(Server):
    """PostgreSQL, MySQL or MariaDB, with FreeRADIUS's stock schema."""


class RadiusDatabaseChange(Form):
    kind: Kind | None = None
    host: Host | None = None
    port: Port | None = None
    database: Identifier | None = None
    user: Identifier | None = None
    password: Secret | None = None
    tls: Tls | None = None
    enabled: bool = True


class RadiusDatabaseView(Watched):
    topic = "radius_database"

    kind: Kind
    host: str
    port: int
    database: str
    user: str = Field(validation_alias="username")
    tls: Tls


async def create(engine: Engine, caller: Caller, form: NewRadiusDatabase) -> RadiusDatabaseView:
    return await _save(engine, caller, new_id("rdb"), form, await _vet(engine, caller, form), True, None)


async def change(engine: Engine, caller: Caller, id: str, form: RadiusDatabaseChange) -> RadiusDatabaseView:
    row, changes = await row_of(engine.db, caller.tenant.id, id), changes_in(form)
    if changes == {"enabled": False}:  # This must work while the database is down, or its password is lost.
        return await _disable(engine, caller, id)
    old = _server(engine, row, form.password)
    new, enabled = old.model_copy(update=changes), bool(changes.get("enabled", row["enabled"]))
    if (new.kind, new.host, new.port, new.tls) != (old.kind, old.host, old.port, old.tls) and not form.password:
        raise Invalid("password", "is needed again, since the stored one is sent only where and how it was before.")
    identity = await _vet(engine, caller, new) if enabled or changes.keys() - {"enabled"} else row["identity"]
    return await _save(engine, caller, id, new, identity, enabled, ", ".join(changes), row)


async def _disable(engine: Engine, caller: Caller, id: str) -> RadiusDatabaseView:
    tenant_id = caller.tenant.id
    async with engine.db.transaction() as tx:
        await tx.execute("UPDATE radius_databases SET enabled = false WHERE tenant_id = $1 AND id = $2", tenant_id, id)
        await following.follow_set_up(tx, tenant_id, id, engine.clock.now())
        await audit.write(tx, caller.actor, engine.clock.now(), id, "changed", "enabled")
        return await get(tx, tenant_id, id)


async def _vet(engine: Engine, caller: Caller, server: Server) -> str:
    allowed, ours = caller.tenant.may_reach(engine.settings), await stock.postgresql_identity(engine.db)
    await guard.vet_host("host", server.host, allowed)
    try:
        async with connecting.connect(server, allowed) as radius:
            if await stock.identity(radius) == ours:
                raise Invalid("database", "is Risiti's own. Give FreeRADIUS a database to itself.")
            await stock.try_out(radius)
            return await stock.claimed_identity(radius)
    except Unreachable as error:
        raise Invalid("database", str(error)) from None


async def _save(
    engine: Engine,
    caller: Caller,
    id: str,
    server: Server,
    identity: str,
    enabled: bool,
    changed: str | None,
    was: Row | None = None,
) -> RadiusDatabaseView:
    tenant_id, now = caller.tenant.id, engine.clock.now()
    try:
        async with engine.db.transaction() as tx:
            if was:
                await require_unchanged(tx, "RADIUS database", "radius_databases", was)
            if enabled:  # It has just been vetted.
                await evidence.worked(tx, tenant_id, id, now)
                await store.forgo_waits(tx, tenant_id, now)
            await tx.execute(
                """INSERT INTO radius_databases
                       (tenant_id, id, host, port, database, username, sealed, tls, identity, enabled, created_at, kind)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
                   ON CONFLICT (tenant_id, id) DO UPDATE
                   SET (host, port, database, username, sealed, tls, identity, enabled, kind)
                     = ($3, $4, $5, $6, $7, $8, $9, $10, $12)""",
                *(tenant_id, id, server.host, server.port, server.database, server.user),
                *(engine.vault.seal(server.password.encode(), id), server.tls, identity, enabled, now, server.kind),
            )
            await following.follow_set_up(tx, tenant_id, id, now)
            await audit.write(tx, caller.actor, now, id, "created" if changed is None else "changed", changed)
            return await get(tx, tenant_id, id)
    except asyncpg.UniqueViolationError as error:
        if error.constraint_name == "radius_databases_unshared":
            detail = "That RADIUS database is in use by a tenant already, and cannot be shared."
            if server.kind == "mysql":
                detail += f" If it is only a copy of that one, delete the user “{stock.CLAIM}” from its radcheck."
            raise Conflict(detail) from None
        raise Conflict("This tenant has a RADIUS database already. Change that one instead.") from None


async def in_use(db: Sql, tenant_id: str) -> Row | None:
    return await db.fetchrow("SELECT * FROM radius_databases WHERE tenant_id = $1 AND enabled", tenant_id)


@asynccontextmanager
async def opened(engine: Engine, row: Row) -> AsyncIterator[Connection]:
    tenant = await tenants.get(engine.db, row["tenant_id"])
    async with (
        watching(engine, RadiusDatabaseView, row),
        connecting.connect(_server(engine, row), tenant.may_reach(engine.settings)) as radius,
    ):
        # Its host name may point at another database by now, perhaps another tenant's.
        if await stock.identity(radius) != row["identity"]:
            raise Unreachable(f"Another database answers at {row['host']} now. If that is meant, save it again.")
        yield radius


def _server(engine: Engine, row: Row, new_password: str | None = None) -> Server:
    password = new_password or engine.vault.unseal(row["sealed"], row["id"]).decode()
    where = {name: row[name] for name in ("kind", "host", "port", "database", "tls")}
    return Server(**where, user=row["username"], password=password)


async def row_of(db: Sql, tenant_id: str, id: str) -> Row:
    return await one(db, "RADIUS database", "radius_databases", tenant_id, id)


async def get(db: Sql, tenant_id: str, id: str) -> RadiusDatabaseView:
    return RadiusDatabaseView.model_validate(await row_of(db, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[RadiusDatabaseView]:
    return await page(db, RadiusDatabaseView.model_validate, "radius_databases", tenant_id, paging)
