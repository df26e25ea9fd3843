"""Corrects logins and outages after the clock was ahead."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import end_waits, move_dates


async def rewind(tx: Sql, leap: Leap) -> None:
    await end_waits(tx, "radius_logins", leap, "shut_at")
    await move_dates(tx, "radius_logins", leap, "refused_at")
    await move_dates(tx, "login_findings", leap, "created_at")
    await move_dates(tx, "radius_databases", leap, "unreachable_since")
    await move_dates(tx, "mikrotik_routers", leap, "unreachable_since")
    await move_dates(tx, "routers", leap, "unreachable_since")
