"""Corrects messages, alerts and channels after the clock was ahead."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import end_waits


async def rewind(tx: Sql, leap: Leap) -> None:
    await end_waits(tx, "alerts", leap, "created_at")
    await end_waits(tx, "channels", leap, "failed_at")
    # These warn of an end that is still far off by the right time.
    await tx.execute(
        """UPDATE messages SET status = 'withdrawn'
           WHERE status = 'waiting' AND created_at > $1 AND paid_until > $1
             AND (kind = 'reminder' OR says_ended AND kind <> 'receipt_update')""",
        leap.future,
    )
