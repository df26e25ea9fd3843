"""Closing an account. Payers stop being told of it at once, and the provider is asked until it answers."""

from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.virtual_accounts import accounts
from risiti.features.virtual_accounts.accounts import VirtualAccountView
from risiti.infra.audit import Actor
from risiti.infra.db import Row
from risiti.rails.calls import ProviderError, Refused
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller


async def close(engine: Engine, caller: Caller, id: str) -> VirtualAccountView:
    """It is left `closing` if the provider does not answer, and as it was if the provider refuses."""
    db, actor = engine.db, caller.actor
    row = await accounts.row_of(db, actor.tenant_id, id)
    connection = await engine.connections.get(caller.tenant, row["connection_id"])
    async with accounts.lock(engine, connection.id, row["customer_id"]):
        row = await accounts.row_of(db, actor.tenant_id, id)
        was = row["status"]
        if was in ("pending", "active"):
            async with db.transaction() as tx:
                await accounts.move(tx, actor, engine.clock.now(), id, was, "closing")
                await accounts.finish_later(tx, row, engine.clock.now())
        try:
            if was != "closed":
                await close_at_provider(engine, actor, connection, row)
        except ProviderError as error:
            # A `Refused` may be a proxy's, after the account was closed, so payers must not be sent there again.
            if error.failure.kind == "config" and not isinstance(error, Refused):
                if was == "active":
                    await db.atomically(lambda tx: accounts.move(tx, actor, engine.clock.now(), id, "closing", was))
                raise Conflict(
                    f"{connection.rail.title} would not close it: {error}", code="provider-refused"
                ) from None
    return await accounts.get(db, actor.tenant_id, id)


async def close_at_provider(engine: Engine, actor: Actor, connection: Connection, row: Row) -> None:
    rail, provider_id = accounts.opener(connection), row["provider_id"]
    # One that was never confirmed may exist all the same.
    if provider_id is None and (account := await rail.find_account(await accounts.holder_of(engine.db, row))):
        await accounts.save_details(engine.db, row, account)
        provider_id = account.provider_id
    if provider_id:
        await rail.close_account(provider_id)
    await engine.db.atomically(lambda tx: accounts.move(tx, actor, engine.clock.now(), row["id"], "closing", "closed"))
