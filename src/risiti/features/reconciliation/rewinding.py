"""Corrects pulls, reports and look-ups after the clock was ahead."""

from datetime import timedelta

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.engine import Engine
from risiti.features.reconciliation.pulls import STALLED_AFTER
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import move_dates

_STILL_LISTED = timedelta(hours=36)  # Well within the two days that M-Pesa lists, which is the least of any provider.


async def rewind(engine: Engine, tx: Sql, leap: Leap) -> None:
    await _rewind_cursors(tx, leap)
    if leap.is_certain:
        await _close_false_gaps(engine, tx, leap)
    await move_dates(tx, "lookups", leap, "created_at")
    await move_dates(tx, "reports", leap, "created_at")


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
    """A gap's subject ends with its start. If the provider still lists that time, the next pull covers it.

    A stall's key is its start. A pull that was under way as the clock came back gave its review the right date, so that
    is no guide.
    """
    for review in await tx.fetch(
        r"""SELECT tenant_id, subject FROM reviews
            WHERE status = 'open' AND kind = 'reconciliation_gap' AND created_at > $1
              AND (to_timestamp(substring(subject FROM ':gap:(\d+)$')::bigint) > $2
                   OR CASE WHEN subject LIKE '%:stalled' THEN to_timestamp(key::bigint) > $3 END)
            ORDER BY tenant_id, subject""",
        *(leap.began_at, leap.now - _STILL_LISTED, leap.now - STALLED_AFTER),
    ):

        def close(unit: UnitOfWork, subject: str = review["subject"]) -> None:
            unit.close_reviews(subject, "the clock was wrong")

        await engine.books.change_in(tx, Actor.engine(review["tenant_id"]), LoadPlan(locks={review["subject"]}), close)
