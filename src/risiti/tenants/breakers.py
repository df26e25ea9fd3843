"""Each connection's circuit breaker and query rate limit, kept in the database so that all processes obey them.

A breaker refuses new payments only. It never blocks a notice, and never a query about a payment under way.
"""

import random
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from risiti.common.batching import batched
from risiti.common.clock import Clock
from risiti.errors import Unavailable
from risiti.infra.db import Database, Sql, by, look_up
from risiti.infra.settings import Settings
from risiti.outbox import Event, Later, publish
from risiti.rails.notice import Failure
from risiti.tenants.connection import Connection

State = Literal["closed", "open", "half_open"]
Installation = Literal["call", "result"]

_ROW = "tenant_id = $1 AND connection_id = $2"
_BURST = timedelta(seconds=1)


def state(open_until: datetime | None, now: datetime) -> State:
    return "closed" if open_until is None else "open" if now < open_until else "half_open"


async def reset(tx: Sql, tenant_id: str, connection_id: str) -> None:
    await tx.execute(
        f"""UPDATE breakers SET call_failures = 0, result_failures = 0, open_until = NULL, probe_until = NULL,
                last_failure = NULL WHERE {_ROW}""",
        *(tenant_id, connection_id),
    )


def _repeats(last: dict[str, str | None] | None, failure: Failure) -> bool:
    return last is not None and (last["class"], last["code"]) == (failure.kind, failure.code)


class _Breaker(NamedTuple):
    open_until: datetime | None
    has_failures: bool


@batched
async def _read(db: Database, connections: list[Connection]) -> list[_Breaker]:
    wanted = {(each.tenant.id, each.id) for each in connections}
    select = "connection_id, open_until, call_failures + result_failures > 0"
    (rows,) = await look_up(db, by("breakers", "connection_id", wanted, select))
    found = {id: _Breaker(*values) for _, id, *values in rows}
    return [found.get(each.id, _Breaker(None, False)) for each in connections]


class Breakers:
    def __init__(self, db: Database, clock: Clock, settings: Settings) -> None:
        self._db = db
        self._clock = clock
        self._threshold = settings.breaker_failures
        self._pause = timedelta(seconds=settings.breaker_seconds)
        self._probe = timedelta(seconds=settings.provider_timeout_seconds)

    async def admit(self, connection: Connection) -> None:
        """Raises while the breaker is open. Once its time is up, one caller gets through as the probe."""
        now, row = self._clock.now(), (connection.tenant.id, connection.id)
        open_until = (await _read(self._db, connection)).open_until
        if open_until is None or await self._db.fetchval(
            f"""UPDATE breakers SET probe_until = $4
                WHERE {_ROW} AND open_until <= $3 AND coalesce(probe_until <= $3, true) RETURNING true""",
            *(*row, now, now + self._probe),
        ):
            return
        raise Unavailable(
            f"{connection.rail.title} is failing on this connection, so no new payment was started.",
            code="breaker-open",
            retry_after=max((open_until - now).total_seconds(), 1),
        )

    async def observe(self, connection: Connection, stage: Installation, failure: Failure | None) -> None:
        """A payer's decline shows that the provider works, so it counts as health."""
        if failure is None or failure.kind == "decline":
            await self._healthy(connection, stage)
        else:
            await self._failed(connection, stage, failure)

    async def _healthy(self, connection: Connection, stage: Installation) -> None:
        if not any(await _read(self._db, connection)):
            return
        # While it is open, good news about an older payment does not cut the pause short.
        await self._db.execute(
            f"""UPDATE breakers SET {stage}_failures = 0, open_until = NULL, probe_until = NULL,
                    last_failure = CASE WHEN call_failures + result_failures > {stage}_failures THEN last_failure END
                WHERE {_ROW} AND (open_until <= $3 OR (open_until IS NULL AND {stage}_failures > 0))""",
            *(connection.tenant.id, connection.id, self._clock.now()),
        )

    async def _failed(self, connection: Connection, stage: Installation, failure: Failure) -> None:
        now, row = self._clock.now(), (connection.tenant.id, connection.id)
        async with self._db.transaction() as tx:
            (was,) = await tx.fetch(f"SELECT * FROM breakers WHERE {_ROW} FOR NO KEY UPDATE", *row)
            before, failures = state(was["open_until"], now), was[f"{stage}_failures"] + 1
            # Only a probe reopens it. Otherwise failing queries about old payments would keep every probe out.
            opens = failures >= self._threshold if before == "closed" else was["probe_until"] is not None
            await tx.execute(
                f"""UPDATE breakers SET {stage}_failures = $3, open_until = $4, probe_until = NULL, last_failure = $5,
                        failed_at = $6, failing_since = CASE WHEN last_failure IS NULL THEN $6 ELSE failing_since END
                    WHERE {_ROW}""",
                *(*row, failures, now + self._pause if opens else was["open_until"], failure.as_json(), now),
            )
            alerts = []
            if opens and before == "closed":
                alerts.append("connection.breaker_opened")
            if failure.kind == "config" and not _repeats(was["last_failure"], failure):
                alerts.append("connection.misconfigured")
            data = {"id": connection.id, "name": connection.name, "failure": failure.as_json()}
            await publish(tx, [Event(connection.tenant.id, alert, connection.id, data, now) for alert in alerts])

    async def take_turn(self, connection: Connection) -> timedelta | None:
        """Counts one query against the connection's rate limit, or returns how long to wait for it."""
        now, gap = self._clock.now(), timedelta(minutes=1) / connection.queries_per_minute
        taken = await self._db.fetchval(
            f"""UPDATE breakers SET next_call_at = greatest(next_call_at, $3) + $4
                WHERE {_ROW} AND next_call_at <= $5 RETURNING true""",
            *(connection.tenant.id, connection.id, now, gap, now + _BURST),
        )
        return None if taken else gap

    async def wait_turn(self, connection: Connection) -> None:
        """As `take_turn`, but postpones the calling job while the connection is at its limit."""
        if gap := await self.take_turn(connection):
            raise Later(self._clock.now() + max(gap, _BURST) * random.uniform(1, 3))
