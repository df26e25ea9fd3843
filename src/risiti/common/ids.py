"""Prefixed ids that sort by creation, so that lists need no second key and indexes grow at one end."""

import hashlib
import json
import os
import random
import re
import time
from uuid import UUID

_MINUTE = 60_000_000  # In microseconds, like every time here.
_dice = random.Random()  # Ids need to be unique, not secret.
os.register_at_fork(after_in_child=_dice.seed)  # Or two forks would make the same id in the same microsecond.


class SteadyClock:
    """The time for ids. An id cannot be corrected, so a jump of the system's clock is followed only after a minute."""

    def __init__(self) -> None:
        self._booted_at = (time.time_ns() - time.monotonic_ns()) // 1000
        self._leap_seen_at: int | None = None
        self._last = 0

    def microsecond(self) -> int:
        """The time now, which is never the same in two calls in a row."""
        uptime = time.monotonic_ns() // 1000
        booted_at = time.time_ns() // 1000 - uptime
        if abs(booted_at - self._booted_at) < _MINUTE:
            self._booted_at, self._leap_seen_at = booted_at, None
        elif self._leap_seen_at is None:
            self._leap_seen_at = uptime
        elif uptime - self._leap_seen_at >= _MINUTE:
            self._booted_at, self._leap_seen_at, self._last = booted_at, None, 0
        self._last = max(self._booted_at + uptime, self._last + 1)
        return self._last


_clock = SteadyClock()


def new_id(prefix: str) -> str:
    # Hex, because ids appear in callback URLs, where Daraja bans words such as "exe" and "sql".
    return f"{prefix}_{_clock.microsecond():013x}{_dice.getrandbits(48):012x}"


def prefix_of(text: str) -> str | None:
    """None unless it has the whole shape of an id. A merchant's own `ord_1001` has not."""
    shape = re.fullmatch(r"([a-z]+)_[0-9a-f]{25}", text)
    return shape[1] if shape else None


def derived_token(*parts: str) -> str:
    """28 hex digits that depend on the parts alone, so they are the same after a restore and under any secret key.

    Providers and merchants remember what this gave, so it must never change.
    """
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:28]


def uuid_from(token: str) -> str:
    """For a provider that takes only a UUID of version 4. Like the token, it must never change."""
    return str(UUID(bytes=hashlib.sha256(token.encode()).digest()[:16], version=4))
