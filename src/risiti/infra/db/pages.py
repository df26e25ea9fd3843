"""Reading one tenant's rows, newest first, a page at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from risiti.errors import NotFound
from risiti.infra.db.pool import Row, Sql

V = TypeVar("V", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Paging:
    """Which page to read, and the filters that lists share."""

    limit: int = 100
    cursor: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    connection_id: str | None = None
    customer_id: str | None = None
    order_id: str | None = None


class Page(BaseModel, Generic[V]):
    data: list[V]
    next_cursor: str | None


async def page(
    db: Sql,
    view: Callable[[Row], V],
    table: str,
    tenant_id: str,
    paging: Paging,
    where: Mapping[str, Any] | None = None,
    *,
    sort: str = "id",
    time: str = "created_at",
    customer: str = "customer_id = ?",
    order: str = "order_id = ?",
) -> Page[V]:
    """Each key of `where` is a condition with `?` for its value; one whose value is None is left out.

    `time`, `customer` and `order` say how the shared filters apply to a table that lacks the usual column.
    `sort` is for one whose ids do not sort by creation. A cursor is an id all the same.
    """
    # Within a period, rows come in order of that time. In order of id, every newer row would be read first.
    keys = [time, sort] if paging.since or paging.until else [sort]
    newest_first, listed = ", ".join(f"{key} DESC" for key in keys), ", ".join(keys)
    of_cursor = "?" if keys == ["id"] else f"(SELECT {listed} FROM {table} WHERE tenant_id = $1 AND id = ?)"
    asked = [
        ("tenant_id = ?", tenant_id),
        (f"({listed}) < {of_cursor}", paging.cursor),
        (f"{time} >= ?", paging.since),
        (f"{time} < ?", paging.until),
        ("connection_id = ?", paging.connection_id),
        (customer, paging.customer_id),
        (order, paging.order_id),
        *(where or {}).items(),
    ]
    given = [(condition, value) for condition, value in asked if value is not None]
    conditions = " AND ".join(each.replace("?", f"${number}") for number, (each, _) in enumerate(given, 1))
    rows = await db.fetch(
        f"SELECT * FROM {table} WHERE {conditions} ORDER BY {newest_first} LIMIT {paging.limit + 1}",
        *(value for _, value in given),
    )
    shown = rows[: paging.limit]
    return Page(
        data=[view(dict(row)) for row in shown],
        next_cursor=shown[-1]["id"] if len(rows) > len(shown) else None,
    )


async def one(db: Sql, what: str, table: str, tenant_id: str, id: str, lock: str = "") -> Row:
    row = await db.fetchrow(f"SELECT * FROM {table} WHERE tenant_id = $1 AND id = $2 {lock}", tenant_id, id)
    if row is None:
        raise NotFound(what, id)
    return dict(row)
