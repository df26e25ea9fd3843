"""Reads rows of many tenants, and of several tables, in one statement."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from risiti.infra.db.pool import Sql
from risiti.infra.db.rows import unnested


class Lookup(NamedTuple):
    """A query that runs once for each of `wanted`, which it knows by that name."""

    query: str
    wanted: Collection[tuple[Any, ...]]
    """Each begins with a tenant's id, which is `wanted.tenant_id`."""
    columns: tuple[str, ...] = ("value text",)
    """The names and types of the rest, such as `amount bigint`."""


def by(
    table: str,
    column: str,
    wanted: Collection[tuple[str, Any]],
    select: str = "id",
    where: str = "true",
    type: str = "text",
) -> Lookup:
    """One probe of an index for each tenant and value."""
    query = f"SELECT {select} FROM {table} WHERE tenant_id = wanted.tenant_id AND {column} = wanted.value AND {where}"
    return Lookup(query, wanted, (f"value {type}",))


def source(lookup: Lookup, args: list[Any]) -> str:
    """What follows FROM, with the query's rows as `found`. It adds its parameters to `args`."""
    text = _source(lookup.query, lookup.columns, len(args) + 1)
    args += zip(*lookup.wanted, strict=True)
    return text


@cache
def _source(query: str, columns: tuple[str, ...], first: int) -> str:
    names, types = zip(*(column.split() for column in ("tenant_id text", *columns)), strict=True)
    # `OFFSET 0` keeps it one probe each, however small the table was when the plan was cached.
    return f"{unnested(types, first)} AS wanted({', '.join(names)}), LATERAL ({query} OFFSET 0) AS found"


async def look_up(db: Sql, *lookups: Lookup) -> list[list[tuple[Any, ...]]]:
    """The rows of each look-up, each with its tenant's id first. One that wants nothing costs nothing."""
    args: list[Any] = []
    parts = [
        f"SELECT {place}, ROW(wanted.tenant_id, found.*) FROM {source(lookup, args)}"
        for place, lookup in enumerate(lookups)
        if lookup.wanted
    ]
    found: list[list[Any]] = [[] for _ in lookups]
    if parts:
        for row in await db.fetch(" UNION ALL ".join(parts), *args):
            place, values = row.values()
            found[place].append(values)
    return found
