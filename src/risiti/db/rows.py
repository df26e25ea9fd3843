"""Writes a list of dataclasses in one statement. Their fields are the table's columns."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from functools import cache
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from risiti.db.pool import Sql

_TYPES = {
    str: "text",
    Literal: "text",
    int: "bigint",
    bool: "boolean",
    bytes: "bytea",
    datetime: "timestamptz",
    dict: "json",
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
def _unnest(kind: type) -> str:
    return ", ".join(f"${number}::{name}[]" for number, name in enumerate(_types(kind).values(), 1))


def _arrays(rows: Sequence[Any]) -> list[tuple[Any, ...]]:
    kind: type = type(rows[0])
    return list(zip(*map(attrgetter(*_types(kind)), rows), strict=True))


async def insert_all(tx: Sql, table: str, rows: Sequence[Any], tail: str = "") -> None:
    """`tail` is a WHERE on the rows, which it knows as `new`, or an ON CONFLICT."""
    if rows:
        kind: type = type(rows[0])
        await tx.execute(
            f"""INSERT INTO {table} ({columns(kind)})
                SELECT * FROM unnest({_unnest(kind)}) AS new({columns(kind)}) {tail}""",
            *_arrays(rows),
        )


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
