"""Corrects connections, keys and sign-ins after the clock was ahead."""

from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.outbox.rewinding import end_waits, move_dates, move_expiries


async def rewind(tx: Sql, leap: Leap) -> None:
    await end_waits(tx, "breakers", leap, "open_until", "probe_until", "next_call_at")
    await end_waits(tx, "operators", leap, "proven_until", "next_try_at")
    await end_waits(tx, "provider_tokens", leap, "fetching_until")
    await move_expiries(tx, "api_keys", leap, "revoked_at")
    await move_expiries(tx, "provider_tokens", leap, "expires_at")
    await move_expiries(tx, "second_factors", leap, "waits_until")
    await move_expiries(tx, "sessions", leap, "expires_at", "code_until")
    await move_expiries(tx, "staff", leap, "link_until")
    await move_expiries(tx, "throttles", leap, "until")
    await move_dates(tx, "connections", leap, "created_at")
