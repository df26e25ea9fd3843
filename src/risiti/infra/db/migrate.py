"""Applies `migrations/*.sql` in order, once each, while other nodes start or keep serving.

A migration is one transaction. One that begins with `-- concurrently` is run statement by statement instead, as
`CREATE INDEX CONCURRENTLY` needs, and must be safe to run again from the top.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

import asyncpg

from risiti.errors import SetupError
from risiti.infra.db.pool import Database, Sql, lock_id

_OLDEST_SERVER = 150000
# While a migration waits for a table, everyone else waits behind it. So it soon gives way, and tries again.
_LOCK_TIMEOUT = "500ms"
_TRIES = 120
_TABLE = """CREATE TABLE IF NOT EXISTS migrations (
    name text PRIMARY KEY, checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())"""


def shipped() -> dict[str, str]:
    found = (each for each in files("risiti.infra.db").joinpath("migrations").iterdir() if each.name.endswith(".sql"))
    return {each.name: each.read_text("utf-8") for each in sorted(found, key=lambda each: each.name)}


async def migrate(db: Database, migrations: dict[str, str] | None = None) -> list[str]:
    """Returns the names of those that it applied."""
    migrations = migrations or shipped()
    if await db.fetchval("SELECT current_setting('server_version_num')::int") < _OLDEST_SERVER:
        raise SetupError("Risiti needs PostgreSQL 15 or newer.")
    if not await _pending(db, migrations):
        return []
    async with _alone(db):
        await db.execute(_TABLE)
        pending = await _pending(db, migrations)
        for name in pending:
            await _apply(db, name, migrations[name])
    return pending


def _checksum(sql: str) -> str:
    return hashlib.sha256(sql.encode()).hexdigest()


async def _pending(db: Database, migrations: dict[str, str]) -> list[str]:
    """Those still to apply. An applied one that we do not know came from a newer node, and is ignored."""
    if await db.fetchval("SELECT to_regclass('migrations')") is None:
        return list(migrations)
    done = {row["name"]: row["checksum"] for row in await db.fetch("SELECT name, checksum FROM migrations")}
    for name, sql in migrations.items():
        if done.get(name, _checksum(sql)) != _checksum(sql):
            raise SetupError(f"Migration {name} differs from the one that this database had. Reinstall Risiti.")
    return [name for name in migrations if name not in done]


@asynccontextmanager
async def _alone(db: Database) -> AsyncIterator[None]:
    """Polls for the lock, since a concurrent index build would wait for ever for a node that is waiting for it."""
    while True:
        async with db.transaction() as guard:
            if await guard.fetchval("SELECT pg_try_advisory_xact_lock($1)", lock_id("migrations")):
                await guard.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                yield
                return
        await asyncio.sleep(0.1)


async def _apply(db: Database, name: str, sql: str) -> None:
    if sql.startswith("-- concurrently"):
        for statement in filter(str.strip, sql.split(";\n")):
            await db.execute(statement)
        await _note(db, name, sql)
        return
    for _ in range(_TRIES):
        try:
            async with db.transaction() as tx:
                await tx.execute(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'")
                await tx.execute(sql)
                await _note(tx, name, sql)
            return
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            await asyncio.sleep(0.5)
    raise SetupError(
        f"Migration {name} could not lock its tables. End any long transaction, such as a backup, and retry."
    )


async def _note(tx: Sql, name: str, sql: str) -> None:
    await tx.execute("INSERT INTO migrations (name, checksum) VALUES ($1, $2)", name, _checksum(sql))
