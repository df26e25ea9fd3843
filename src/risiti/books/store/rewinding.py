"""Corrects the ages of payments, payouts and reviews after the clock was ahead. No entry or receipt changes."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import move_dates


async def rewind(tx: Sql, leap: Leap) -> None:
    await move_dates(tx, "payments", leap, "created_at")
    await move_dates(tx, "payouts", leap, "created_at", "first_sent_at", "last_sent_at", "last_otp_at")
    await move_dates(tx, "reviews", leap, "created_at")
