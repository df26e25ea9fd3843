"""Three ways to correct a column of times that were written while the clock was ahead. Its table's owner picks one."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import SLACK, Leap


async def end_waits(tx: Sql, table: str, leap: Leap, *columns: str) -> None:
    """For a time until which, or until a while after which, something waits. Ending that early costs one more try."""
    for column in columns:
        await tx.execute(f"UPDATE {table} SET {column} = $1 WHERE {column} > $2", leap.now, leap.future)


async def move_expiries(tx: Sql, table: str, leap: Leap, *columns: str) -> None:
    """For a time until which something is allowed or counted, and which was set at a fixed distance from the clock."""
    if leap.is_repeat:  # A second pass cannot tell which have been moved already.
        return
    # A restart while the clock was wrong looks like a later landing, so whatever lies past halfway is moved too.
    wrong_from = max(min(leap.landed_at, leap.now + leap.length / 2), leap.now)
    for column in columns:
        await tx.execute(
            f"UPDATE {table} SET {column} = {column} - $1::interval WHERE {column} >= $2",
            *(leap.length + SLACK, wrong_from),  # The length is not exact, and a revoked key must not work again.
        )


async def move_dates(tx: Sql, table: str, leap: Leap, *columns: str) -> None:
    """For the time at which something happened, where later decisions go by its age."""
    if not leap.is_certain:
        return
    for column in columns:
        await tx.execute(
            f"UPDATE {table} SET {column} = least(greatest({column} - $1::interval, $2), $3) WHERE {column} > $4",
            *(leap.length, leap.began_at, leap.now, leap.future),
        )
