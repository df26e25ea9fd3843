"""Carrying on without the secret key. The books were never encrypted, so only credentials have to be entered again.

Nothing is destroyed. A credential that no key at hand opens is set aside, and a later reset that has its key brings it
back. That is also how a reset under the wrong key is undone.
"""

from datetime import datetime

from pydantic import BaseModel

from risiti.common.clock import Clock
from risiti.engine import database_url
from risiti.errors import SetupError
from risiti.features.imports import uploads
from risiti.features.operations import catalogue, postgres
from risiti.features.subscriptions import cutoffs
from risiti.features.webhooks import endpoints
from risiti.idempotency import postgres as idempotency_keys
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Database, Row, Sql
from risiti.infra.db.migrate import migrate
from risiti.infra.settings import Settings
from risiti.tenants import sealed, tokens, vault
from risiti.tenants.vault import LOST, Vault

_PAUSED_BECAUSE = "The secret key was lost, so the books may lack recent payments."
# What is sealed here is short-lived, and can be fetched, uploaded or asked for again.
_DISPOSABLE = {
    "provider_tokens": tokens.forget_all,
    "uploads": uploads.drop_all,
    "risiti_idempotency_keys": idempotency_keys.forget_all,
}


class Reset(BaseModel):
    to_enter_again: list[str] = []
    """Connections, endpoints, channels, routers, RADIUS databases, and staff who had an authenticator app."""
    recovered: list[str] = []
    new_webhook_url: list[str] = []
    """Connections whose URL was lost with the key."""


async def reset(settings: Settings) -> Reset:
    with database_url(settings) as url:
        async with postgres.connected(url) as connection:
            if await connection.fetchval("SELECT to_regclass('installation') IS NULL"):
                raise SetupError("This database is empty. Check RISITI_DATA_DIR and RISITI_DATABASE_URL.")
            await postgres.require_alone(connection, "and look at their settings: one that is running has the key")
        async with Database.open(url) as db:
            await migrate(db)
            await vault.require_not_moved(db)
            async with db.transaction() as tx:
                await tx.execute("SELECT FROM installation FOR NO KEY UPDATE")
                return await _reset(tx, settings, Clock().now())


async def _reset(tx: Sql, settings: Settings, now: datetime) -> Reset:
    checks, done = await vault.key_checks(tx), Reset()
    keys, in_file = Vault.at_hand(settings), Vault.in_file(settings)
    is_lost = not keys.passes(checks)
    if is_lost and in_file and in_file.passes(checks):
        raise SetupError(f"The key is not lost: it is in {vault.key_file(settings)}. Unset RISITI_SECRET_KEY.")
    for table, column in await catalogue.sealed_columns(tx):
        if column == "sealed" and table not in _DISPOSABLE:
            await _set_aside(tx, keys, table, now)
            await _bring_back(tx, keys, table, now, done)
    if not (is_lost or done.recovered):
        raise SetupError("The secret key opens this database, and nothing that was set aside. Nothing was changed.")
    if is_lost:
        for empty in _DISPOSABLE.values():
            await empty(tx)
        await endpoints.forget_previous_secrets(tx)
        await vault.forget_other_keys(tx, keys)
    for row in await tx.fetch("SELECT tenant_id, id, url_digests FROM connections WHERE sealed = $1", LOST):
        # Its notices are turned away for now, so someone who looks expired may have paid.
        await cutoffs.pause(tx, _actor(row["tenant_id"]), _PAUSED_BECAUSE, now)
        if not row["url_digests"]:
            done.new_webhook_url.append(row["id"])
    return done


async def _set_aside(tx: Sql, keys: Vault, table: str, now: datetime) -> None:
    for row in await tx.fetch(f"SELECT tenant_id, id, sealed FROM {table} WHERE sealed <> $1 ORDER BY id", LOST):
        if secret := keys.resealed(row["sealed"], row["id"]):  # A spare key may have opened it, and will be forgotten.
            await _store(tx, table, row, secret)
            continue
        await tx.execute(
            "INSERT INTO lost_secrets (owner_id, secret, lost_at) VALUES ($1, $2, $3)", row["id"], row["sealed"], now
        )
        await _store(tx, table, row, LOST)
        await audit.write(tx, _actor(row["tenant_id"]), now, row["id"], "secret_lost")


async def _bring_back(tx: Sql, keys: Vault, table: str, now: datetime, done: Reset) -> None:
    """What an owner has entered again meanwhile is newer, and stays."""
    for row in await tx.fetch(
        f"""SELECT tenant_id, id, sealed,
                   (SELECT secret FROM lost_secrets WHERE owner_id = id ORDER BY lost_at DESC LIMIT 1) AS secret
            FROM {table} WHERE sealed = $1 ORDER BY id""",
        LOST,
    ):
        if secret := keys.resealed(row["secret"], row["id"]):
            await _store(tx, table, row, secret)
            await tx.execute("DELETE FROM lost_secrets WHERE owner_id = $1", row["id"])
            await audit.write(tx, _actor(row["tenant_id"]), now, row["id"], "secret_recovered")
            done.recovered.append(row["id"])
        elif table not in ("kept_logins", "login_repairs", "takeovers"):  # Copies of what the network has or had.
            done.to_enter_again.append(row["id"])


async def _store(tx: Sql, table: str, row: Row, new: bytes) -> None:
    await sealed.replace(tx, table, "sealed", {"tenant_id": row["tenant_id"], "id": row["id"]}, row["sealed"], new)


def _actor(tenant_id: str) -> Actor:
    return Actor(tenant_id, "operator")
