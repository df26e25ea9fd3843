"""Whether a router or a RADIUS database can be reached: shown on it, and told once for each outage."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import ClassVar

from risiti import outbox
from risiti.common.fields import View
from risiti.common.text import storable
from risiti.engine import Engine
from risiti.infra.db import Row
from risiti.tenants import evidence
from risiti.tenants.vault import IsLost

_ERROR_LENGTH = 400
_SET = "SET unreachable_since = $3, last_error = $4 WHERE (tenant_id, id) = ($1, $2) RETURNING *"
_NOTE = {
    "router": f"UPDATE routers {_SET}",
    "mikrotik_router": f"UPDATE mikrotik_routers {_SET}",
    "radius_database": f"UPDATE radius_databases {_SET}",
}


class Unreachable(Exception):
    """Says why, in plain words. What was sent may have had its effect all the same."""

    def __init__(self, why: str) -> None:
        # It may quote a stranger's server, and it is stored.
        super().__init__(storable(why, _ERROR_LENGTH))


class Watched(View):
    topic: ClassVar[str]
    """Names its events and, in the plural, its table."""

    id: str
    enabled: bool
    secret_lost: IsLost
    unreachable_since: datetime | None
    last_error: str | None
    created_at: datetime


@asynccontextmanager
async def watching(engine: Engine, view: type[Watched], row: Row) -> AsyncIterator[None]:
    try:
        yield
    except Unreachable as error:
        await _note(engine, view, row, str(error))
        raise
    await evidence.worked(engine.db, row["tenant_id"], row["id"], engine.clock.now())
    if row["unreachable_since"]:
        await _note(engine, view, row, None)


async def _note(engine: Engine, view: type[Watched], row: Row, error: str | None) -> None:
    key, now = (row["tenant_id"], row["id"]), engine.clock.now()
    async with engine.db.transaction() as tx:
        since = await tx.fetchval(
            f"SELECT unreachable_since FROM {view.topic}s WHERE (tenant_id, id) = ($1, $2) FOR NO KEY UPDATE", *key
        )
        (noted,) = await tx.fetch(_NOTE[view.topic], *key, (since or now) if error else None, error)
        if bool(since) != bool(error):
            type = f"{view.topic}.{'unreachable' if error else 'recovered'}"
            data = view.model_validate(dict(noted)).model_dump(mode="json")
            await outbox.publish(tx, [outbox.Event(row["tenant_id"], type, row["id"], data, now)])
