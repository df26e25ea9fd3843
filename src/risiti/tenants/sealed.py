"""Replaces a sealed value when the secret key changes. Such a column is the vault's, whichever table it is in."""

from collections.abc import Mapping
from typing import Any

from risiti.infra.db import Sql


async def replace(db: Sql, table: str, column: str, key: Mapping[str, Any], old: bytes, new: bytes) -> bool:
    """`key` is the row's primary key. False if the value is no longer `old`."""
    is_row = " AND ".join(f"{name} = ${number}" for number, name in enumerate(key, 3))
    statement = f"UPDATE {table} SET {column} = $2 WHERE {column} = $1 AND {is_row} RETURNING true"
    return bool(await db.fetchval(statement, old, new, *key.values()))
