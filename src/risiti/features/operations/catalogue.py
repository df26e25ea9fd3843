"""What the schema holds, read from PostgreSQL, so that a new table is rotated and exported without being listed."""

from collections import defaultdict

from risiti.infra.db import Sql

# Any column named `sealed` was sealed for its row's id. These are the others, each with the SQL for its owner.
_OTHERWISE_SEALED = {
    ("endpoints", "previous"): "id",
    ("provider_tokens", "sealed"): "encode(digest, 'hex')",
    ("risiti_idempotency_keys", "reply"): "slot",
}


async def tables(db: Sql) -> dict[str, dict[str, str]]:
    """Each table's columns, and their types."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for row in await db.fetch(
        """SELECT table_name, column_name, udt_name
           FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
           WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'
           ORDER BY table_name, ordinal_position"""
    ):
        found[row["table_name"]][row["column_name"]] = row["udt_name"]
    return found


async def sealed_columns(db: Sql) -> dict[tuple[str, str], str]:
    """Those named `sealed` come first, as a value can move from there to `previous` during a rotation."""
    by_name = {(table, "sealed"): "id" for table, columns in (await tables(db)).items() if "sealed" in columns}
    return by_name | _OTHERWISE_SEALED


async def primary_key(db: Sql, table: str) -> list[str]:
    rows = await db.fetch(
        """SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
           WHERE indrelid = $1::text::regclass AND indisprimary ORDER BY array_position(indkey, attnum)""",
        table,
    )
    return [row["attname"] for row in rows]
