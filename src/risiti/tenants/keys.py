"""API keys. Only a hash is stored, so a key is shown once."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import Field

from risiti.common.batching import batched
from risiti.common.fields import Form, Name, View
from risiti.common.ids import new_id
from risiti.errors import Conflict, Forbidden, Refusal, Unauthorized
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Page, Paging, Row, Sql, columns, one, page, unnested
from risiti.tenants import tenants, throttle
from risiti.tenants.tenants import NewTenant, Tenant


@dataclass(frozen=True, slots=True)
class Caller:
    """Whoever is using the API, the console or the command line, and what they may do."""

    tenant: Tenant
    actor: Actor
    payouts: bool
    manage: bool = False
    owner: bool = False
    doubted: bool = False
    """Its key came out of a backup, and has none of its permissions for now."""

    def require_trusted(self) -> None:
        if self.doubted:
            raise Forbidden(
                "This API key is from a restored backup, so it may only take payments and read. "
                "Make a new key, or ask whoever runs this server to run `risiti key trust`.",
                code="key-doubted",
            )

    def require_payouts(self) -> None:
        self.require_trusted()
        if not self.payouts:
            raise Forbidden("This API key was made without the payouts permission.")

    def require_manage(self, needed_for: str = "this call") -> None:
        self.require_trusted()
        if not self.manage:
            raise Forbidden(
                f"This API key was made without the manage permission, which {needed_for} needs. "
                "Make one that has it in the console, or with `risiti key create --manage`."
            )

    def require_as_strong_as(self, key: "NewKey | KeyView") -> None:
        self.require_manage()
        if key.payouts:
            self.require_payouts()


class RateLimited(Refusal):
    status = 429
    code = "rate-limited"


class NewKey(Form):
    name: Name = "API key"
    payouts: bool = Field(False, description="Whether it may send money out.")
    manage: bool = Field(
        False, description="Whether it may change the set-up and the books, and see connections' secret URLs."
    )


class Rotation(Form):
    grace_seconds: int = Field(0, ge=0, le=7 * 86400, description="How long the old key keeps working.")


class KeyView(View):
    id: str
    name: str
    hint: str
    payouts: bool
    manage: bool
    doubted: bool = Field(description="It is from a restored backup, so it may only take payments and read.")
    created_at: datetime
    revoked_at: datetime | None


class IssuedKey(KeyView):
    api_key: str


def _digest(api_key: str) -> bytes:
    # A key has 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(api_key.encode(errors="replace")).digest()


@batched
async def _valid_key(db: Database, given: list[tuple[bytes, datetime, str | None]]) -> list[Row | None]:
    """With its tenant. Nothing is kept between requests, so a revocation or a suspension holds at once."""
    rows = await db.fetch(
        f"""SELECT place, key.id, payouts, manage, doubted, unclaimed_by, tenant.*
            FROM {unnested(("bytea", "timestamptz", "text"))} WITH ORDINALITY AS given(digest, now, rotating, place),
            LATERAL (
                SELECT * FROM api_keys AS key WHERE digest = given.digest AND (
                    revoked_at IS NULL OR revoked_at > given.now OR id = given.rotating AND EXISTS (
                        SELECT FROM api_keys
                        WHERE tenant_id = key.tenant_id AND unclaimed_by = key.id AND revoked_at IS NULL))
                OFFSET 0) AS key,
            LATERAL (SELECT {columns(Tenant)} FROM tenants WHERE id = key.tenant_id OFFSET 0) AS tenant""",
        *zip(*given, strict=True),
    )
    found = {row["place"]: row for row in rows}
    return [found.get(place) for place, _ in enumerate(given, 1)]


async def authenticate(
    db: Database, api_key: str, address: str | None, now: datetime, *, rotating: str | None = None
) -> Caller:
    """Admits one request: its key is good, and its tenant is neither suspended nor over its rate.

    `rotating` is the key that the request asks to rotate. A key that rotated itself may repeat that request until its
    successor is first used, since the reply that held the successor may have been lost.
    """
    row = await _valid_key(db, (_digest(api_key), now, rotating))
    if row is None:
        raise Unauthorized("Send a valid API key as `Authorization: Bearer <api_key>`.")
    _, key_id, payouts, manage, doubted, unclaimed_by, *fields = row.values()
    tenant = Tenant(*fields)
    tenant.require_active()
    if unclaimed_by:
        await db.execute("UPDATE api_keys SET unclaimed_by = NULL WHERE tenant_id = $1 AND id = $2", tenant.id, key_id)
    if most := tenant.requests_per_minute:
        try:
            await throttle.take(db, now, throttle.Rule("API requests", most, timedelta(minutes=1)).of(tenant.id))
        except throttle.Throttled as over:
            raise RateLimited(f"The limit is {most} requests a minute.", retry_after=over.retry_after) from None
    actor = Actor(tenant.id, key_id, address)
    return Caller(tenant, actor, payouts and not doubted, manage and not doubted, doubted=doubted)


async def create_tenant(db: Database, form: NewTenant, now: datetime, *, payouts: bool) -> tuple[Tenant, IssuedKey]:
    """Makes a tenant and its first key, which may change the set-up, since there is none yet."""
    async with db.transaction() as tx:
        tenant = await tenants.create(tx, form, now)
        return tenant, await create(tx, operator_of(tenant), NewKey(payouts=payouts, manage=True), now)


async def issue(db: Database, caller: Caller, form: NewKey, now: datetime) -> IssuedKey:
    """As `create`, in a transaction of its own."""
    async with db.transaction() as tx:
        return await create(tx, caller, form, now)


async def create(tx: Sql, caller: Caller, form: NewKey, now: datetime, unclaimed_by: str | None = None) -> IssuedKey:
    caller.require_as_strong_as(form)
    id, api_key = new_id("key"), f"rsk_{caller.tenant.mode}_{secrets.token_hex(24)}"
    await tx.execute(
        """INSERT INTO api_keys (tenant_id, id, name, hint, digest, payouts, manage, unclaimed_by, created_at)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)""",
        *(caller.tenant.id, id, form.name, api_key[-4:], _digest(api_key)),
        *(form.payouts, form.manage, unclaimed_by, now),
    )
    await audit.write(tx, caller.actor, now, id, "created")
    return IssuedKey(api_key=api_key, **(await get(tx, caller.tenant.id, id)).model_dump())


async def rotate(db: Database, caller: Caller, id: str, form: Rotation, now: datetime) -> IssuedKey:
    async with db.transaction() as tx:
        old = await one(tx, "API key", "api_keys", caller.tenant.id, id, "FOR NO KEY UPDATE")
        if old["revoked_at"]:
            raise Conflict("That key has been rotated or revoked already.")
        alike = NewKey(name=old["name"], payouts=old["payouts"], manage=old["manage"])
        new = await create(tx, caller, alike, now, unclaimed_by=id if id == caller.actor.name else None)
        await _revoke(tx, caller, id, now, now + timedelta(seconds=form.grace_seconds))
        return new


async def revoke(db: Database, caller: Caller, id: str, now: datetime) -> KeyView:
    async with db.transaction() as tx:
        return await _revoke(tx, caller, id, now, at=now)


async def _revoke(tx: Sql, caller: Caller, id: str, now: datetime, at: datetime) -> KeyView:
    caller.require_as_strong_as(await get(tx, caller.tenant.id, id))
    if await tx.fetchval(
        """UPDATE api_keys SET revoked_at = $3
           WHERE tenant_id = $1 AND id = $2 AND (revoked_at IS NULL OR revoked_at > $3) RETURNING true""",
        *(caller.tenant.id, id, at),
    ):
        await audit.write(tx, caller.actor, now, id, "revoked")
    return await get(tx, caller.tenant.id, id)


async def doubt_all(tx: Sql, tenant_id: str) -> None:
    """Takes every key's permissions away after a restore, since the backup may predate a revocation."""
    await tx.execute("UPDATE api_keys SET doubted = true WHERE tenant_id = $1", tenant_id)


async def trust(db: Database, actor: Actor, id: str, now: datetime) -> KeyView:
    """For the operator alone, once the owner has said that the key was never revoked."""
    async with db.transaction() as tx:
        if await tx.fetchval(
            "UPDATE api_keys SET doubted = false WHERE tenant_id = $1 AND id = $2 AND doubted RETURNING true",
            *(actor.tenant_id, id),
        ):
            await audit.write(tx, actor, now, id, "trusted")
        return await get(tx, actor.tenant_id, id)


async def get(db: Sql, tenant_id: str, id: str) -> KeyView:
    return KeyView.model_validate(await one(db, "API key", "api_keys", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[KeyView]:
    return await page(db, KeyView.model_validate, "api_keys", tenant_id, paging)


def operator_of(tenant: Tenant) -> Caller:
    """Whoever has a shell on the server may do anything."""
    return Caller(tenant, Actor(tenant.id, "operator"), payouts=True, manage=True, owner=True)
