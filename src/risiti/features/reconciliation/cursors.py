"""How far a connection's hourly pulls have come."""

from dataclasses import dataclass, replace
from datetime import datetime

from risiti.infra.db import Sql, columns, insert_all
from risiti.rails.zones import Zone
from risiti.tenants.connection import Connection


@dataclass(frozen=True, slots=True)
class Cursor:
    tenant_id: str
    connection_id: str
    pulled_until: datetime
    doubted_from: datetime | None = None
    repeated_until: datetime | None = None
    zone: Zone | None = None
    """Of times that could be in either, as the last pull with evidence found."""

    def after(self, until: datetime, *, wrongly_empty: bool, has_rows: bool) -> "Cursor":
        """Time for which the answers were wrongly empty is pulled once more, as soon as one has rows again.

        Waiting at that time instead would let one receipt that the provider never lists stop every later pull.
        """
        if has_rows and self.doubted_from:
            return replace(self, pulled_until=self.doubted_from, doubted_from=None, repeated_until=until)
        if wrongly_empty and not (self.repeated_until and self.pulled_until < self.repeated_until):
            return replace(self, pulled_until=until, doubted_from=self.doubted_from or self.pulled_until)
        return replace(self, pulled_until=until)


def books_start(connection: Connection) -> datetime:
    return connection.books_from or connection.created_at


async def read(db: Sql, connection: Connection) -> Cursor:
    """Pulls begin where the books do, or at once if that is still to come, so that the reports can be watched."""
    key = connection.tenant.id, connection.id
    row = await db.fetchrow(
        f"SELECT {columns(Cursor)} FROM pull_cursors WHERE (tenant_id, connection_id) = ($1, $2)", *key
    )
    return Cursor(**row) if row else Cursor(*key, min(books_start(connection), connection.created_at))


async def write_zone(db: Sql, cursor: Cursor) -> None:
    await insert_all(
        db, "pull_cursors", [cursor], "ON CONFLICT (tenant_id, connection_id) DO UPDATE SET zone = excluded.zone"
    )


async def write(db: Sql, cursor: Cursor) -> None:
    await insert_all(
        db,
        "pull_cursors",
        [cursor],
        """ON CONFLICT (tenant_id, connection_id) DO UPDATE SET pulled_until = excluded.pulled_until,
               doubted_from = excluded.doubted_from, repeated_until = excluded.repeated_until""",
    )
