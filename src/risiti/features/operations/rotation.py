"""A new secret key. What is sealed is sealed anew and stays the same inside, so no webhook URL changes."""

from typing import Any

from risiti.engine import Engine, database_url, open_engine
from risiti.errors import SetupError
from risiti.features.operations import catalogue, postgres
from risiti.infra.settings import Settings
from risiti.tenants import sealed, vault


async def rotate(settings: Settings) -> dict[str, int]:
    """How many values of each column were sealed anew. It is safe to interrupt, and to repeat."""
    if settings.secret_key and not settings.spare_secret_key:
        raise SetupError("Set RISITI_SECRET_KEY to the new key and RISITI_SPARE_SECRET_KEY to the old, on every node.")
    with database_url(settings) as url:
        if not settings.secret_key:
            async with postgres.connected(url) as db:
                await postgres.require_alone(db, "as they would not learn the new key")
                if await db.fetchval("SELECT to_regclass('installation') IS NULL"):
                    raise SetupError("This database is empty. Check RISITI_DATA_DIR and RISITI_DATABASE_URL.")
                await vault.Vault.open(db, settings)
            vault.add_key(vault.key_file(settings))
        async with open_engine(settings) as engine:
            counts = {
                f"{table}.{column}": await _reseal(engine, table, column, owner)
                for (table, column), owner in (await catalogue.sealed_columns(engine.db)).items()
            }
            await vault.forget_other_keys(engine.db, engine.vault)
            return counts


async def _reseal(engine: Engine, table: str, column: str, owner: str) -> int:
    """Row by row, since a value can be a whole file. No lock is held, so nodes carry on."""
    db, names = engine.db, await catalogue.primary_key(engine.db, table)
    key, values = ", ".join(names), ", ".join(f"${number}" for number in range(1, len(names) + 1))
    count, last = 0, list[Any]()
    while row := await db.fetchrow(
        f"""SELECT {column}, {owner}, {key} FROM {table}
            WHERE {column} IS NOT NULL {f"AND ({key}) > ({values})" if last else ""} ORDER BY {key} LIMIT 1""",
        *last,
    ):
        old, owner_id, *last = row.values()
        if old == vault.LOST or engine.vault.is_current(old, owner_id):
            continue
        if (new := engine.vault.resealed(old, owner_id)) is None:
            raise SetupError(f"No key opens {table}.{column} of {owner_id}. Keep both keys.")
        # If a node has changed it meanwhile, that node sealed it with the new key.
        if await sealed.replace(db, table, column, dict(zip(names, last, strict=True)), old, new):
            count += 1
    return count
