"""Puts right all that was written while the clock was ahead. `outbox/leaps.py` decides when.

The ledger, receipts, events and the audit trail keep the times that they were given.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payment_states import POLL_JOB
from risiti.books.rules.payout_states import SEND_JOB
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.engine import Engine
from risiti.features.payments.poll import RECHECK_JOB
from risiti.features.subscriptions import rewinding as subscriptions
from risiti.features.subscriptions.model import RECEIPT_JOB
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.outbox import jobs
from risiti.outbox.leaps import SLACK, Leap

# Something is held back until this time, or until a while after it. Ending that early costs one more try.
_WAITS = {
    "alerts": ("created_at",),
    "breakers": ("open_until", "probe_until", "next_call_at"),
    "channels": ("failed_at",),
    "cutoffs": ("confirmed_at",),
    "operators": ("proven_until", "next_try_at"),
    "provider_tokens": ("fetching_until",),
    "radius_logins": ("shut_at",),
}
# Something is allowed or counted until this time, which was set at a fixed distance from the wrong one.
_EXPIRIES = {
    "api_keys": ("revoked_at",),
    "endpoints": ("previous_until",),
    "provider_tokens": ("expires_at",),
    "sessions": ("expires_at",),
    "staff": ("link_until",),
    "throttles": ("until",),
}
# When something happened, where later decisions go by its age.
_DATES = {
    "connections": ("created_at",),
    "lookups": ("created_at",),
    "payments": ("created_at",),
    "payouts": ("created_at", "first_sent_at", "last_sent_at"),
    "periods": ("created_at",),
    "radius_databases": ("unreachable_since",),
    "reports": ("created_at",),
    "reviews": ("created_at",),
    "routers": ("unreachable_since",),
    "subscribing_tenants": ("since",),
    "subscriptions": ("created_at", "restoring_since"),
}
# These may have stopped because of the date, and each is safe to run again.
_REOPENED_JOBS = (POLL_JOB, RECHECK_JOB, SEND_JOB, RECEIPT_JOB)
_STILL_LISTED = timedelta(hours=36)  # Well within the two days that M-Pesa lists, which is the least of any provider.


async def rewind(engine: Engine, tx: Sql, leap: Leap) -> None:
    await _end_waits(tx, leap)
    await _rewind_cursors(tx, leap)
    await subscriptions.rewind(tx, leap)
    await _withdraw_early_messages(tx, leap)
    await jobs.rewind(tx, leap, _REOPENED_JOBS)
    if not leap.is_repeat:  # A second pass cannot tell which have been moved already.
        await _move_expiries(tx, leap)
    if leap.is_certain:
        await _close_false_gaps(engine, tx, leap)
        await _move_dates(tx, leap)


def _each(columns_by_table: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    return [(table, column) for table, columns in columns_by_table.items() for column in columns]


async def _end_waits(tx: Sql, leap: Leap) -> None:
    for table, column in _each(_WAITS):
        await tx.execute(f"UPDATE {table} SET {column} = $1 WHERE {column} > $2", leap.now, leap.future)
    # The lease of a request that died. It goes by the database's clock, which may have leapt with ours.
    await tx.execute(
        "UPDATE risiti_idempotency_keys SET lease_until = now() WHERE lease_until > now() + interval '5 minutes'"
    )


async def _move_expiries(tx: Sql, leap: Leap) -> None:
    # A restart while the clock was wrong looks like a later landing, so whatever lies past halfway is moved too.
    wrong_from = max(min(leap.landed_at, leap.now + leap.length / 2), leap.now)
    for table, column in _each(_EXPIRIES):
        await tx.execute(
            f"UPDATE {table} SET {column} = {column} - $1::interval WHERE {column} >= $2",
            *(leap.length + SLACK, wrong_from),  # The length is not exact, and a revoked key must not come alive.
        )


async def _move_dates(tx: Sql, leap: Leap) -> None:
    for table, column in _each(_DATES):
        await tx.execute(
            f"UPDATE {table} SET {column} = least(greatest({column} - $1::interval, $2), $3) WHERE {column} > $4",
            *(leap.length, leap.began_at, leap.now, leap.future),
        )


async def _withdraw_early_messages(tx: Sql, leap: Leap) -> None:
    await tx.execute(
        """UPDATE messages SET status = 'withdrawn'
           WHERE status = 'waiting' AND kind IN ('reminder', 'expiry') AND created_at > $1 AND paid_until > $1""",
        leap.future,
    )


async def _rewind_cursors(tx: Sql, leap: Leap) -> None:
    """Back to the end of the last pull before the leap, so that no money since then goes unlisted."""
    await tx.execute(
        """UPDATE pull_cursors SET
               doubted_from = CASE WHEN doubted_from <= $1 THEN doubted_from END,
               repeated_until = CASE WHEN repeated_until <= $1 THEN repeated_until END,
               pulled_until = coalesce(
                   (SELECT max(until) FROM reports, CAST(body ->> 'until' AS timestamptz) AS until
                    WHERE (reports.tenant_id, reports.connection_id, source)
                        = (pull_cursors.tenant_id, pull_cursors.connection_id, 'pull') AND until <= $1),
                   (SELECT least(books_from, created_at, $2) FROM connections
                    WHERE (connections.tenant_id, id) = (pull_cursors.tenant_id, connection_id)))
           WHERE pulled_until > $3""",
        *(leap.now, leap.began_at, leap.future),
    )


async def _close_false_gaps(engine: Engine, tx: Sql, leap: Leap) -> None:
    """A gap's subject ends with its start. If the provider still lists that time, the next pull covers it."""
    for review in await tx.fetch(
        r"""SELECT tenant_id, subject FROM reviews
            WHERE status = 'open' AND kind = 'reconciliation_gap' AND created_at > $1
              AND to_timestamp(substring(subject FROM ':gap:(\d+)$')::bigint) > $2 ORDER BY tenant_id, subject""",
        *(leap.future, leap.now - _STILL_LISTED),
    ):

        def close(unit: UnitOfWork, subject: str = review["subject"]) -> None:
            unit.close_reviews(subject, "the clock was wrong")

        await engine.books.change_in(tx, Actor.engine(review["tenant_id"]), LoadPlan(locks={review["subject"]}), close)
