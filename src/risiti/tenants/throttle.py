"""Counts tries in fixed windows, in the database, so that all processes share one count."""

import hashlib
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import ip_network

from risiti.errors import Refusal
from risiti.infra.db import Database, Sql

_SWEPT = 10  # Each try deletes this many ended windows, which is more than it can add.


class Throttled(Refusal):
    status = 429
    code = "too-many-tries"

    def __init__(self, wait: timedelta) -> None:
        minutes = math.ceil(wait.total_seconds() / 60)
        after = "a minute" if minutes == 1 else f"{minutes} minutes"
        if minutes > 90:
            after = f"{math.ceil(minutes / 60)} hours"
        super().__init__(f"That is too many tries. Try again in {after}.", retry_after=wait.total_seconds())


@dataclass(frozen=True, slots=True)
class Counter:
    digest: bytes
    most: int
    per: timedelta


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    most: int
    per: timedelta

    def of(self, *who: str) -> Counter:
        return Counter(hashlib.sha256(ascii((self.name, who)).encode()).digest(), self.most, self.per)


def network_of(address: str | None) -> str:
    """What to count an address under. For IPv6 it is the /64, since one user holds all of it."""
    return str(ip_network((address, 64), strict=False)) if address and ":" in address else address or ""


async def take(db: Database, now: datetime, *counters: Counter) -> None:
    """Counts a try on every counter, or raises Throttled and counts it on none."""
    async with db.transaction() as tx:
        for counter in sorted(counters, key=lambda each: each.digest):
            tries, until = await tx.fetchval(
                """INSERT INTO throttles AS old (digest, tries, until) VALUES ($1, 1, $3)
                   ON CONFLICT (digest) DO UPDATE SET
                       tries = CASE WHEN old.until > $2 THEN old.tries + 1 ELSE 1 END,
                       until = CASE WHEN old.until > $2 THEN old.until ELSE $3 END
                   RETURNING (tries, until)""",
                *(counter.digest, now, now + counter.per),
            )
            if tries > counter.most:
                raise Throttled(until - now)
    await db.execute(
        f"""DELETE FROM throttles WHERE digest = ANY (ARRAY (
                SELECT digest FROM throttles WHERE until <= $1 LIMIT {_SWEPT} FOR UPDATE SKIP LOCKED))""",
        now,
    )


async def give_back(db: Sql, *counters: Counter) -> None:
    """Uncounts a try that succeeded. Tries are counted beforehand, which stops many guesses sent at once."""
    for counter in counters:
        await db.execute("UPDATE throttles SET tries = tries - 1 WHERE digest = $1 AND tries > 0", counter.digest)
