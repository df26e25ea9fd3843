"""When something really happened, if the clock was ahead then.

Entries, events, receipts and adjustments keep the time that they were given. Undoing a slip or a reversal goes by the
order in which they were made, so it reads their times through `of`.
"""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap

# The leap's length is not exact, so several may be held to one bound. A microsecond between each two keeps their order.
_NOTE = """
    INSERT INTO true_times (tenant_id, shown_at, true_at)
    SELECT $1, created_at, least(greatest(created_at - $2::interval, $3), $4)
                           - row_number() OVER (ORDER BY created_at DESC) * interval '1 microsecond'
    FROM entries WHERE tenant_id = $1 AND created_at > $5 GROUP BY created_at
    ON CONFLICT DO NOTHING"""
_MOVE_PERIODS = """
    UPDATE periods SET created_at = true_at FROM true_times
    WHERE periods.tenant_id = $1 AND created_at > $2 AND (true_times.tenant_id, shown_at) = ($1, created_at)"""


def of(table: str) -> str:
    """SQL for the true `created_at` of a row of the table."""
    return f"""coalesce((SELECT true_at FROM true_times
        WHERE (true_times.tenant_id, shown_at) = ({table}.tenant_id, {table}.created_at)), {table}.created_at)"""


ENTRIES = f"""(
    SELECT tenant_id, id, debit, credit, amount_minor, currency, memo, receipt_id, cause_id,
           {of("entries")} AS created_at
    FROM entries) AS entries"""
"""To select from in place of `entries`."""


async def note(tx: Sql, tenant_id: str, leap: Leap) -> None:
    """Each period gets the same time as the entry that paid for it."""
    if leap.is_certain:
        await tx.execute(_NOTE, tenant_id, leap.length, leap.began_at, leap.now, leap.future)
        await tx.execute(_MOVE_PERIODS, tenant_id, leap.future)
