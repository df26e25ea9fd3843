"""Detects that the clock was set ahead and has been corrected, and starts the repair of the times written meanwhile.

A clock that jumps ahead looks just like a long outage, so work goes on. The fault shows only afterwards, when the clock
reads earlier than a time already seen. The furthest time seen is kept in the database, so it outlives a restart.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from risiti.common.clock import Clock
from risiti.infra.db import Database, DatabaseDown, Row, Sql
from risiti.infra.logs import log, once_in_a_while

SLACK = timedelta(minutes=1)  # Nodes' clocks may differ by this much, and nothing is put right for less.
_LOOK_EVERY = timedelta(seconds=2)
_BELIEVED_AFTER = timedelta(days=1)
# How long the furthest time must stand still before we conclude that no node's clock shows it any more.
_OTHER_NODE_SECONDS = 5
_MAY_BE_BEHIND_SECONDS = 600  # A clock that has fallen behind gets this long to be set again.
# Work that was under way as the clock came back can still write the wrong time, until its job times out.
_REPEAT_AFTER_SECONDS = (3, 30, 330)
_LONG_LEAP = timedelta(days=2)
_DOUBTED_FOR = timedelta(minutes=10)

_NOTE = """
    INSERT INTO clock AS old (latest, landed_at, earliest) VALUES ($1, $1, $1)
    ON CONFLICT (only_row) DO UPDATE SET
        latest = greatest(old.latest, $1),
        landed_at = CASE WHEN $1 - old.latest > $2 THEN $1 ELSE old.landed_at END,
        earliest = CASE WHEN $1 <= old.latest OR $1 - old.latest > $2 THEN old.earliest
                        WHEN $1 - old.landed_at > $3 THEN $1
                        ELSE old.earliest + ($1 - old.latest) END
    RETURNING latest, landed_at, earliest"""


@dataclass(frozen=True, slots=True)
class Leap:
    now: datetime
    length: timedelta
    began_at: datetime
    """The last correct time that was seen before the jump."""
    landed_at: datetime
    """What the clock showed just after the jump."""
    is_certain: bool
    """False if the clock may instead be behind now. Then waits may be cut short, but no record may change."""
    noticed_at: datetime
    """The `now` of the first pass."""

    @property
    def is_repeat(self) -> bool:
        return self.now != self.noticed_at

    @property
    def future(self) -> datetime:
        """Nothing can have happened after this."""
        return self.now + SLACK


class ClockWatch:
    def __init__(self, db: Database, clock: Clock, rewind: Callable[[Sql, Leap], Awaitable[None]]) -> None:
        self._db = db
        self._clock = clock
        self._rewind = rewind
        self._looked_at: datetime | None = None
        self._own_latest: datetime | None = None
        self._standing: tuple[datetime, float] | None = None
        self._repeats: list[tuple[float, Leap]] = []

    async def look(self) -> None:
        """Call it often, and before acting on the time. Most calls only read the clock."""
        now = self._clock.now()
        if self._looked_at and abs(now - self._looked_at) < _LOOK_EVERY:
            return
        (seen,) = await self._db.fetch(_NOTE, now, SLACK, _BELIEVED_AFTER)
        self._looked_at, self._own_latest = now, max(now, self._own_latest or now)
        try:
            if leap := self._leap_that_is_over(seen, self._own_latest):
                await self._put_right(leap, seen["latest"])
            elif self._repeats and self._repeats[0][0] <= time.monotonic():
                again = replace(self._repeats[0][1], now=now)
                if again.began_at - SLACK <= now:
                    await self._db.atomically(lambda tx: self._rewind(tx, again))
                del self._repeats[0]
        except DatabaseDown:
            raise
        except Exception:  # The next look tries again, and jobs must go on meanwhile.
            if once_in_a_while("rewind_failed"):
                log.exception("rewind_failed")

    def _leap_that_is_over(self, seen: Row, own_latest: datetime) -> Leap | None:
        latest, now = seen["latest"], self._clock.now()
        if latest - now <= SLACK:
            self._standing = None
            return None
        if self._standing is None or self._standing[0] != latest:
            self._standing = latest, time.monotonic()
        is_certain = seen["earliest"] - SLACK <= now
        if not is_certain:
            wait_seconds = _MAY_BE_BEHIND_SECONDS
        else:
            wait_seconds = 0 if latest - own_latest <= SLACK else _OTHER_NODE_SECONDS
        if time.monotonic() - self._standing[1] >= wait_seconds:
            return Leap(now, latest - now, min(seen["earliest"], now), seen["landed_at"], is_certain, now)
        if once_in_a_while("clocks_disagree"):
            log.error("clocks_disagree", here=now.isoformat(), seen=latest.isoformat())
        return None

    async def _put_right(self, leap: Leap, latest: datetime) -> None:
        async def work(tx: Sql) -> bool:
            # Of several nodes that notice together, this lets one through.
            is_first = await tx.fetchval(
                "UPDATE clock SET latest = $1, landed_at = $1, earliest = $1 WHERE latest = $2 RETURNING true",
                *(leap.now, latest),
            )
            if is_first:
                await self._rewind(tx, leap)
            return bool(is_first)

        if await self._db.atomically(work):
            log.warning("clock_came_back", by=str(leap.length))
            self._repeats = [(time.monotonic() + seconds, leap) for seconds in _REPEAT_AFTER_SECONDS]
        self._own_latest = leap.now


async def trust(db: Sql, now: datetime) -> None:
    """For a clock that was moved ahead on purpose: the jump is not doubted, and will never be undone."""
    await db.execute("UPDATE clock SET latest = $1, landed_at = $1, earliest = $1", now)


async def is_in_doubt(db: Sql, now: datetime) -> bool:
    """Whether the clock has just jumped by days. If so, work that cannot be undone should wait."""
    query = "SELECT $1 - earliest > $2 AND ($1 - landed_at < $3 OR $1 - latest > $4) FROM clock"
    return bool(await db.fetchval(query, now, _LONG_LEAP, _DOUBTED_FOR, SLACK))
