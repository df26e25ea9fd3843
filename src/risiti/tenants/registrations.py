"""When a provider accepted a connection's URLs. Providers do not say which URLs they hold, so we must remember."""

import hashlib
from datetime import datetime

from risiti.infra.db import Sql
from risiti.tenants.connection import Connection

_NOTICES_SEARCHED = 10_000  # The tenant's latest. No index leads from a connection to its notices.


async def record(db: Sql, connection: Connection, now: datetime) -> None:
    query = "UPDATE connections SET registered_at = $2, registered_for = $3 WHERE id = $1"
    await db.execute(query, connection.id, now, f"{_target(connection)}:{connection.rail.registration_revision}")


async def last(db: Sql, connection: Connection) -> tuple[datetime | None, bool]:
    """When it was, and whether it was for the address and the account that the connection has now."""
    at, target, _ = await _stored(db, connection)
    return at, target == _target(connection)


async def last_report(db: Sql, connection: Connection) -> datetime | None:
    """When a notice last came to the connection's own URL, which shows that somebody registered it."""
    at: datetime | None = await db.fetchval(
        f"""SELECT created_at FROM (
                SELECT id, connection_id, route, topic, attempt_id, created_at FROM notices
                WHERE tenant_id = $1 ORDER BY id DESC LIMIT {_NOTICES_SEARCHED}) AS latest
            WHERE (connection_id, route, topic) = ($2, 'webhook', $3) AND attempt_id IS NULL
            ORDER BY id DESC LIMIT 1""",
        *(connection.tenant.id, connection.id, connection.rail.webhook_topic),
    )
    return at


async def extend(db: Sql, connection: Connection, now: datetime) -> None:
    """Asks for the notices that the rail has come to need since it was registered. Raises ProviderError."""
    if not connection.rail.registration_revision:
        return
    at, target, revision = await _stored(db, connection)
    if revision < connection.rail.registration_revision and (
        target == _target(connection) if at else await last_report(db, connection)
    ):
        await connection.rail.extend_registration()
        await record(db, connection, now)


async def _stored(db: Sql, connection: Connection) -> tuple[datetime | None, str, int]:
    """When, for what, and by which revision of the rail's `register`."""
    query = "SELECT (registered_at, coalesce(registered_for, '')) FROM connections WHERE id = $1"
    at, registered_for = await db.fetchval(query, connection.id)
    target, _, revision = registered_for.partition(":")
    return at, target, int(revision or 0)


def _target(connection: Connection) -> str:
    context = connection.rail.context
    parts = context.settings.public_url, connection.rail.credentials.account(), context.base_url
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
