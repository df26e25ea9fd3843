"""Applies `migrations/*.sql` in order, once each, however many nodes start together."""

import hashlib
from importlib.resources import files

from risiti.db.pool import Database, lock_id
from risiti.errors import SetupError

_OLDEST_SERVER = 150000


def shipped() -> dict[str, str]:
    found = (each for each in files("risiti.db").joinpath("migrations").iterdir() if each.name.endswith(".sql"))
    return {each.name: each.read_text("utf-8") for each in sorted(found, key=lambda each: each.name)}


async def migrate(db: Database, migrations: dict[str, str] | None = None) -> list[str]:
    """Returns the names of those that it applied."""
    if await db.fetchval("SELECT current_setting('server_version_num')::int") < _OLDEST_SERVER:
        raise SetupError("Risiti needs PostgreSQL 15 or newer.")
    applied = []
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("migrations"))
        await tx.execute(
            """CREATE TABLE IF NOT EXISTS migrations (
                   name text PRIMARY KEY, checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())"""
        )
        done = {row["name"]: row["checksum"] for row in await tx.fetch("SELECT name, checksum FROM migrations")}
        for name, sql in (migrations or shipped()).items():
            checksum = hashlib.sha256(sql.encode()).hexdigest()
            if name not in done:
                await tx.execute(sql)
                await tx.execute("INSERT INTO migrations (name, checksum) VALUES ($1, $2)", name, checksum)
                applied.append(name)
            elif done[name] != checksum:
                raise SetupError(f"Migration {name} differs from the one that this database had. Reinstall Risiti.")
    return applied
