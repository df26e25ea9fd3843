"""Corrects the ages of payments, payouts and reviews after the clock was ahead. No entry or receipt changes."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import move_dates

# Totals by status go by the day of creation. This takes out what is tallied and puts in what is so, at one instant.
_RECOUNT = """
    INSERT INTO tallies (tenant_id, at, measure, currency, count, amount_minor)
    SELECT tenant_id, date_bin('15 minutes', at, '2000-01-01 00:00+00'), measure, currency, sum(count), sum(minor)
    FROM (
        SELECT tenant_id, at, measure, currency, -count AS count, -amount_minor AS minor FROM tallies
        WHERE measure LIKE ANY ('{payment.%,payout.%}')
        UNION ALL SELECT tenant_id, created_at, 'payment.' || status, currency, 1, amount_minor FROM payments
        UNION ALL SELECT tenant_id, created_at, 'payout.' || status, currency, 1, amount_minor FROM payouts
    ) AS lines GROUP BY 1, 2, 3, 4 HAVING sum(count) <> 0 OR sum(minor) <> 0"""


async def rewind(tx: Sql, leap: Leap) -> None:
    await move_dates(tx, "payments", leap, "created_at")
    await move_dates(tx, "payouts", leap, "created_at", "first_sent_at", "last_sent_at", "last_otp_at")
    await move_dates(tx, "reviews", leap, "created_at")
    await tx.execute(_RECOUNT)
