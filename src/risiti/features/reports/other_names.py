"""Finds a resource by the name that people know it by, which is not its id."""

from typing import NamedTuple

from risiti.books.model import reference_key
from risiti.infra.db import Sql


class OtherName(NamedTuple):
    table: str
    column: str
    in_words: str


OTHER_NAMES = {
    "customer": OtherName("customers", "account_key", "account number"),
    "order": OtherName("orders", "reference", "reference"),
    "payment": OtherName("payments", "reference", "reference"),
    "payout": OtherName("payouts", "reference", "reference"),
    "refund": OtherName("payouts", "reference", "reference"),
    "receipt": OtherName("receipts", "number", "number"),
}


async def id_of(db: Sql, tenant_id: str, kind: str, name: str) -> str | None:
    if not name.isprintable():  # PostgreSQL refuses a NUL.
        return None
    table, column, _ = OTHER_NAMES[kind]
    id: str | None = await db.fetchval(
        f"SELECT id FROM {table} WHERE tenant_id = $1 AND {column} = $2 LIMIT 1",
        *(tenant_id, reference_key(name) if kind == "customer" else name),
    )
    return id
