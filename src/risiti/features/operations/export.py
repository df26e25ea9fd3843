"""All of one tenant's data and none of its secrets: a zip with a file of JSON lines for each table."""

import re
from pathlib import Path
from zipfile import ZIP_DEFLATED

from risiti.engine import Engine
from risiti.features.operations import catalogue
from risiti.features.operations.archives import new_archive
from risiti.infra import audit
from risiti.infra.audit import Actor

_SECRET_NAME = re.compile("password|secret|token")
_BATCH = 500


def is_exported(table: str, column: str, kind: str) -> bool:
    """Bytes are sealed secrets or hashes of them, but for a notice's body, which was stored without its secrets."""
    return (table, column) == ("notices", "body") or not ("bytea" in kind or _SECRET_NAME.search(column))


async def export(engine: Engine, actor: Actor, file: Path) -> dict[str, int]:
    """How many rows each table gave, all from one snapshot."""
    counts = {}
    with new_archive(file, ZIP_DEFLATED) as archive:
        async with engine.db.transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY") as tx:
            for table, columns in (await catalogue.tables(tx)).items():
                if (owner := "id" if table == "tenants" else "tenant_id") not in columns:
                    continue
                shown = ", ".join(
                    f"translate(encode({name}, 'base64'), E'\\n', '') AS {name}_base64"
                    if kind == "bytea"
                    else f'"{name}"'
                    for name, kind in columns.items()
                    if is_exported(table, name, kind)
                )
                # Stored JSON may have line breaks between its tokens.
                await tx.execute(
                    f"""DECLARE lines NO SCROLL CURSOR FOR
                        SELECT translate(to_json(shown.*)::text, E'\\r\\n', '') AS line
                        FROM (SELECT {shown} FROM {table} WHERE {owner} = $1) AS shown""",
                    actor.tenant_id,
                )
                counts[table] = 0
                with archive.open(f"{table}.jsonl", "w", force_zip64=True) as member:
                    while rows := await tx.fetch(f"FETCH {_BATCH} FROM lines"):
                        member.write("".join(f"{row['line']}\n" for row in rows).encode())
                        counts[table] += len(rows)
                await tx.execute("CLOSE lines")
    await audit.write(engine.db, actor, engine.clock.now(), actor.tenant_id, "exported")
    return counts
