"""When a provider accepted a connection's URLs. Providers do not say which URLs they hold, so we must remember."""

import hashlib
from datetime import datetime

from risiti.infra.db import Sql
from risiti.tenants.connection import Connection


async def record(db: Sql, connection: Connection, now: datetime) -> None:
    query = "UPDATE connections SET registered_at = $2, registered_for = $3 WHERE id = $1"
    await db.execute(query, connection.id, now, _target(connection))


async def last(db: Sql, connection: Connection) -> tuple[datetime | None, bool]:
    """When it was, and whether it was for the address and the account that the connection has now."""
    query = "SELECT (registered_at, coalesce(registered_for = $2, false)) FROM connections WHERE id = $1"
    at, is_current = await db.fetchval(query, connection.id, _target(connection))
    return at, is_current


def _target(connection: Connection) -> str:
    context = connection.rail.context
    parts = context.settings.public_url, connection.rail.credentials.account(), context.base_url
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
