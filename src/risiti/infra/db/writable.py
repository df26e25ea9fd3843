"""Evidence that the database takes writes. One whose disk is full still answers every query that only reads."""

import asyncio
import math
import secrets
import time

import asyncpg

from risiti.infra.db.pool import Database, DatabaseDown

_EVIDENCE_SECONDS = 3  # How long the last write's result is trusted. It also limits how often we probe.
_PATIENCE_SECONDS = 3  # A commit waits for as long as its synchronous standby is away.
_ROWS = 4000  # About 140 kB, which is more than a booking adds to all its tables together.


class WriteProbe:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._latest: asyncio.Task[bool] | None = None
        self._ended_at = -math.inf

    async def check(self) -> None:
        """Raises DatabaseDown unless a probe has just been written, and no other write has just been refused."""
        # It is left to end by itself, since cancelling a statement would wait for the silent server too.
        try:
            is_written = await asyncio.wait_for(asyncio.shield(self._probe()), _PATIENCE_SECONDS)
        except TimeoutError as error:
            raise self._db.down(error) from None
        if not is_written or _is_recent(self._db.write_refused_at):
            raise DatabaseDown

    async def _probe(self) -> bool:
        try:
            await self._db.execute("SELECT 1")
        except DatabaseDown:
            return False
        if self._latest is None or (self._latest.done() and not _is_recent(self._ended_at)):
            self._latest = asyncio.create_task(self._write())
        return await self._latest

    async def _write(self) -> bool:
        # A new table needs new space, whereas a changed row fits in its old page even when the disk is full.
        table = f"write_probe_{secrets.token_hex(8)}"
        try:
            await self._db.execute(
                f"CREATE UNLOGGED TABLE {table} AS SELECT generate_series(1, {_ROWS}); DROP TABLE {table}"
            )
        except DatabaseDown:
            return False
        except asyncpg.PostgresError as error:  # Such as a quota, or a file system that has turned read-only.
            self._db.down(error)
            return False
        finally:
            self._ended_at = time.monotonic()
        return True


def _is_recent(moment: float) -> bool:
    return time.monotonic() - moment < _EVIDENCE_SECONDS
