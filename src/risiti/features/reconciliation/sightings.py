"""Which receipts a run has seen listed, and so which it has not. They are kept in the database until it ends."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from risiti.books.rules.matching import SKEW
from risiti.common.money import Money
from risiti.features.reconciliation.report import ROWS_SHOWN, ReportRow, Tally
from risiti.infra.db import Row, Sql
from risiti.rails.notice import Leg
from risiti.tenants.connection import Connection

_ABANDONED_AFTER = timedelta(days=1)

# `OFFSET 0` keeps each test one index probe: the planner has no figures for rows that were written a moment ago.
_SEEN = "EXISTS (SELECT FROM sightings WHERE (tenant_id, report_id, receipt_id) = ($1, $2, {}) OFFSET 0)"
# A receipt is not missing while a clerk is being asked whether a row that looks like it is the same money.
_UNSEEN = f"""
    FROM receipts
    WHERE tenant_id = $1 AND connection_id = $3 AND merged_into IS NULL AND settlement_id IS NULL AND leg = ANY ($6)
      AND occurred_at BETWEEN $4 AND $5 AND occurred_until <= $5
      AND NOT {_SEEN.format("receipts.id")}
      AND id NOT IN (SELECT receipt_id FROM reviews
          WHERE tenant_id = $1 AND kind = 'lookalike' AND status = 'open' AND receipt_id IS NOT NULL
          UNION ALL SELECT lookalike_id FROM reviews
          WHERE tenant_id = $1 AND status = 'open' AND lookalike_id IS NOT NULL)"""


class Sightings:
    def __init__(self, db: Sql, connection: Connection, report_id: str, now: datetime) -> None:
        self._db = db
        self._connection_id = connection.id
        self._run = connection.tenant.id, report_id
        self._now = now

    async def add(self, receipt_ids: Collection[str]) -> None:
        if receipt_ids:
            await self._db.execute(
                """INSERT INTO sightings (tenant_id, report_id, receipt_id, created_at)
                   SELECT $1, $2, unnest($3::text[]), $4 ON CONFLICT DO NOTHING""",
                *(*self._run, receipt_ids, self._now),
            )

    async def unseen(self, since: datetime, until: datetime, legs: Sequence[Leg]) -> Tally:
        """Only receipts that lie wholly inside the window by either side's clock, as the rest may be in the next."""
        args = (*self._run, self._connection_id, since + SKEW, until - SKEW, legs)
        tally = Tally()
        sums = f"SELECT direction, currency, count(*), sum(amount_minor) AS minor {_UNSEEN} GROUP BY 1, 2"
        for row in await self._db.fetch(sums, *args):
            tally.add(Money(int(row["minor"]), row["currency"]), row["direction"], row["count"])
        if tally.count:
            rows = await self._db.fetch(
                f"""SELECT number, amount_minor, currency, id AS receipt {_UNSEEN}
                    ORDER BY occurred_at, id LIMIT {ROWS_SHOWN}""",
                *args,
            )
            tally.first = [ReportRow(**row) for row in rows]
        return tally

    async def answered_reviews(self, limit: int) -> Sequence[Row]:
        """Open reviews that say a receipt is missing, where this run has seen it."""
        return await self._db.fetch(
            f"""SELECT id, subject FROM reviews
                WHERE tenant_id = $1 AND status = 'open' AND kind = 'missing_at_provider'
                  AND {_SEEN.format("reviews.receipt_id")} LIMIT {limit}""",
            *self._run,
        )

    async def forget(self) -> None:
        """With those of any run whose process was killed."""
        await self._db.execute(
            "DELETE FROM sightings WHERE tenant_id = $1 AND (report_id = $2 OR created_at < $3)",
            *(*self._run, self._now - _ABANDONED_AFTER),
        )
