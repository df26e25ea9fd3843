"""Corrects readings after the clock was ahead."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import end_waits, move_dates


async def rewind(tx: Sql, leap: Leap) -> None:
    await move_dates(tx, "balance_readings", leap, "at", "differs_since")
    await move_dates(tx, "balance_watches", leap, "failing_since")
    await end_waits(tx, "balance_watches", leap, "asked_at")
    # A sum that was counted into the future would miss the entries that are made until then, so it starts afresh.
    await tx.execute(
        "UPDATE balance_watches SET counted_to = NULL, counted = '{}' WHERE counted_to > $1", leap.began_at
    )
    await tx.execute(
        """UPDATE balance_readings SET counted_to = at, after_minor = 0, after_wallet_minor = 0, near = '[]'
           WHERE counted_to > $1""",
        leap.began_at,
    )
