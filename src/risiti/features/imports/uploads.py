"""A file that waits between its preview and its confirmation. Any node may get the second request."""

from datetime import timedelta

from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.infra.db import Sql

KEPT_FOR = timedelta(hours=1)
CONFIRMATION_BYTES = 1 << 20  # Its form is small, but it reads the file again, so it counts as an upload.
_MOST_KEPT = 5  # For each tenant, so that previews cannot fill the disk.


async def keep(engine: Engine, tenant_id: str, data: bytes) -> str:
    id, now = new_id("upl"), engine.clock.now()
    await engine.db.execute(
        "INSERT INTO uploads (tenant_id, id, sealed, created_at) VALUES ($1, $2, $3, $4)",
        *(tenant_id, id, engine.vault.seal(data, id), now),
    )
    await engine.db.execute(
        f"""DELETE FROM uploads WHERE tenant_id = $1 AND id NOT IN (
                SELECT id FROM uploads WHERE tenant_id = $1 AND created_at > $2 ORDER BY id DESC LIMIT {_MOST_KEPT})""",
        *(tenant_id, now - KEPT_FOR),
    )
    return id


async def read(engine: Engine, tenant_id: str, id: str) -> bytes:
    sealed = await engine.db.fetchval(
        "SELECT sealed FROM uploads WHERE tenant_id = $1 AND id = $2 AND created_at > $3",
        *(tenant_id, id, engine.clock.now() - KEPT_FOR),
    )
    if sealed is None:
        raise Conflict("That preview is too old, or was imported already. Choose the file again.")
    return engine.vault.unseal(sealed, id)


async def drop(engine: Engine, tenant_id: str, id: str) -> None:
    await engine.db.execute("DELETE FROM uploads WHERE tenant_id = $1 AND id = $2", tenant_id, id)


async def drop_all(tx: Sql) -> None:
    await tx.execute("DELETE FROM uploads")
