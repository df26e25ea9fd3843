"""Writes a list of dataclasses in one statement. Their fields are the table's columns."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from functools import cache
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from risiti.infra.db.pool import Sql

_TYPES = {
    str: "text",
    Literal: "text",
    int: "bigint",
    bool: "boolean",
    bytes: "bytea",
    datetime: "timestamptz",
    dict: "json",
    tuple: "jsonb",
}


@cache
def _types(kind: type) -> dict[str, str]:
    def sql_type(hint: Any) -> str:
        if get_origin(hint) in (UnionType, Union):
            (hint,) = set(get_args(hint)) - {NoneType}
        return _TYPES[get_origin(hint) or hint]

    hints = get_type_hints(kind)
    return {field.name: sql_type(hints[field.name]) for field in fields(kind)}


def columns(kind: type) -> str:
    """Named columns, not `*`, so that a node keeps working after a newer one adds a column."""
    return _columns(kind)


@cache
def _columns(kind: type) -> str:
    return ", ".join(field.name for field in fields(kind))


@cache
def _unnest(kind: type, first: int = 1) -> str:
    return ", ".join(f"${number}::{name}[]" for number, name in enumerate(_types(kind).values(), first))


def _arrays(rows: Sequence[Any]) -> list[tuple[Any, ...]]:
    kind: type = type(rows[0])
    return list(zip(*map(attrgetter(*_types(kind)), rows), strict=True))


class Insert(NamedTuple):
    table: str
    rows: Sequence[Any]
    tail: str = ""
    """A WHERE on the rows, which it knows as `new`, or an ON CONFLICT."""


async def insert_all(tx: Sql, table: str, rows: Sequence[Any], tail: str = "") -> None:
    await insert_together(tx, Insert(table, rows, tail))


async def insert_together(tx: Sql, *inserts: Insert) -> None:
    """In one round trip. Foreign keys are checked at its end, so the rows may refer to each other."""
    parts: list[str] = []
    arrays: list[tuple[Any, ...]] = []
    for table, rows, tail in inserts:
        if rows:
            kind: type = type(rows[0])
            source = f"unnest({_unnest(kind, len(arrays) + 1)}) AS new({columns(kind)})"
            parts.append(f"new_{table} AS (INSERT INTO {table} ({columns(kind)}) SELECT * FROM {source} {tail})")
            arrays += _arrays(rows)
    if parts:
        await tx.execute(f"WITH {', '.join(parts)} SELECT", *arrays)


async def update_all(tx: Sql, table: str, rows: Sequence[Any], versions_read: Sequence[int]) -> None:
    """Saves rows, each guarded by the version at which it was read."""
    if not rows:
        return
    kind: type = type(rows[0])
    names = _types(kind)
    status = await tx.execute(
        f"""UPDATE {table} AS old
            SET {", ".join(f"{name} = new.{name}" for name in names if name not in ("tenant_id", "id"))}
            FROM unnest({_unnest(kind)}, ${len(names) + 1}::bigint[]) AS new({columns(kind)}, version_read)
            WHERE old.tenant_id = new.tenant_id AND old.id = new.id AND old.version = new.version_read""",
        *_arrays(rows),
        versions_read,
    )
    if status != f"UPDATE {len(rows)}":
        raise RuntimeError(f"a row of {table} changed although it was locked")
