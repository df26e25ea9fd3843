"""Writes a list of dataclasses in one statement. Their fields are the table's columns."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from functools import cache
from operator import attrgetter, is_not
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from risiti.infra.db.pool import Notification, Sql

T = TypeVar("T")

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
    return ", ".join(_names(kind))


@cache
def _names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def row_as(kind: type[T], values: Sequence[Any]) -> T:
    """From the values of `columns(kind)`, in that order."""
    return kind(**dict(zip(_names(cast(type, kind)), values, strict=True)))


@cache
def unnested(types: tuple[str, ...], first: int = 1) -> str:
    """Rows from parameters that are arrays, numbered from `first`.

    Each is in a subquery, which hides its length. Otherwise PostgreSQL plans a statement afresh whenever its arrays
    are short, and that takes longer than running it.
    """
    return f"unnest({', '.join(f'(SELECT ${number}::{name}[])' for number, name in enumerate(types, first))})"


def _by_column(rows: Sequence[Any]) -> dict[str, tuple[Any, ...]]:
    names = _names(cast(type, type(rows[0])))
    return dict(zip(names, zip(*map(attrgetter(*names), rows), strict=True), strict=True))


def _arrays(rows: Sequence[Any]) -> list[tuple[Any, ...]]:
    # `unnest` fills a short array up with nulls, so a column that has nothing else need not be encoded.
    return [each if each[0] is not None or each.count(None) < len(each) else () for each in _by_column(rows).values()]


class Insert(NamedTuple):
    table: str
    rows: Sequence[Any]
    tail: str = ""
    """A WHERE on the rows, which it knows as `new`, or an ON CONFLICT."""
    notifications: Sequence[Notification] = ()


async def insert_all(tx: Sql, table: str, rows: Sequence[Any], tail: str = "") -> None:
    await insert_together(tx, Insert(table, rows, tail))


async def insert_together(tx: Sql, *inserts: Insert) -> None:
    """In one round trip. Foreign keys are checked at its end, so the rows may refer to each other."""
    parts: list[str] = []
    arrays: list[tuple[Any, ...]] = []
    for table, rows, tail, _ in inserts:
        if rows:
            kind: type = type(rows[0])
            source = f"{unnested(tuple(_types(kind).values()), len(arrays) + 1)} AS new({columns(kind)})"
            parts.append(f"new_{table} AS (INSERT INTO {table} ({columns(kind)}) SELECT * FROM {source} {tail})")
            arrays += _arrays(rows)
    if parts:
        await tx.execute(f"WITH {', '.join(parts)} SELECT", *arrays)
        tx.notify(*(each for insert in inserts for each in insert.notifications))


async def update_all(tx: Sql, table: str, changed: Sequence[tuple[T, T]]) -> None:
    """Takes each row as it was read and as it is now, and writes what was set, guarded by the version that was read."""
    if not changed:
        return
    types = _types(cast(type, type(changed[0][0])))
    before, after = (_by_column(rows) for rows in zip(*changed, strict=True))
    names = ["tenant_id", "id", *(name for name in types if any(map(is_not, before[name], after[name])))]
    status = await tx.execute(
        f"""UPDATE {table} AS old SET {", ".join(f"{name} = new.{name}" for name in names[2:])}
            FROM {unnested((*(types[name] for name in names), "bigint"))} AS new({", ".join(names)}, version_read)
            WHERE old.tenant_id = new.tenant_id AND old.id = new.id AND old.version = new.version_read""",
        *(after[name] for name in names),
        before["version"],
    )
    if status != f"UPDATE {len(changed)}":
        raise RuntimeError(f"a row of {table} changed although it was locked")
