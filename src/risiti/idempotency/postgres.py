"""Keys in PostgreSQL. Each step is one statement, shared by concurrent requests, and no connection is held between."""

import asyncio
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import asyncpg

from risiti.common.batching import batched
from risiti.common.clock import Clock
from risiti.idempotency.processes import PerProcess
from risiti.idempotency.store import Claim, Granted, Taken
from risiti.infra.db import Database, Row, Sql, lock_id, shared, unnested
from risiti.infra.db.migrate import shipped
from risiti.infra.db.pool import new_pool

_POOL_SIZE = 10
_CONNECT_SECONDS = 5
_PRUNE_EVERY = timedelta(minutes=1)
_PRUNE_ROWS = 500  # A few milliseconds for the request that happens to do it.

# Leases go by the database's clock, which all nodes share. A repeat only reads, unless there is a synchronous standby.
# A commit that was interrupted as it waited for the standby can be read, though a failover would undo it. Locking a
# row is a write, so the replay then waits until the standby has everything before it.
_CLAIM = f"""
    WITH asked AS (
        SELECT *, found.fingerprint IS NOT NULL AS is_found
        FROM {unnested(("text", "text", "text", "float8", "timestamptz"), 2)}
            AS asked(slot, own_fingerprint, token, lease_seconds, expires_at)
        LEFT JOIN LATERAL (SELECT fingerprint, reply, lease_until FROM risiti_idempotency_keys
                           WHERE slot = asked.slot AND expires_at > $1 OFFSET 0) AS found ON true
    ), claimed AS (
        INSERT INTO risiti_idempotency_keys AS held (slot, fingerprint, token, lease_until, expires_at)
        SELECT DISTINCT ON (slot COLLATE "C")
            slot, own_fingerprint, token, now() + make_interval(secs => lease_seconds), expires_at
        FROM asked WHERE NOT is_found OR (reply IS NULL AND lease_until <= now() AND fingerprint = own_fingerprint)
        ORDER BY slot COLLATE "C"
        ON CONFLICT (slot) DO UPDATE
        SET fingerprint = excluded.fingerprint, token = excluded.token, lease_until = excluded.lease_until,
            reply = NULL, expires_at = excluded.expires_at
        WHERE held.expires_at <= $1
           OR (held.reply IS NULL AND held.lease_until <= now() AND held.fingerprint = excluded.fingerprint
               AND held.slot IN (SELECT slot FROM asked WHERE is_found))
        RETURNING token
    ), replicated AS (
        SELECT FROM asked, LATERAL (SELECT FROM risiti_idempotency_keys WHERE slot = asked.slot FOR KEY SHARE) AS locked
        WHERE asked.reply IS NOT NULL AND current_setting('synchronous_standby_names') <> ''
    )
    SELECT token, token IN (TABLE claimed) AS granted, fingerprint, reply, EXISTS (TABLE replicated) FROM asked"""

# The rows that these slots and tokens still hold. Like a claim, it locks them in the order of slots, so that two
# statements cannot deadlock. The LIMIT leaves none out: it makes the planner expect one row, and so use the index.
_HELD = f"""WITH mine AS (
    SELECT given.* FROM {unnested(("text", "text"))} WITH ORDINALITY AS given(slot, token, place),
    LATERAL (SELECT FROM risiti_idempotency_keys WHERE slot = given.slot AND token = given.token
             OFFSET 0 FOR NO KEY UPDATE) AS locked
    LIMIT (SELECT cardinality($1::text[])))"""


@batched
async def _claim(db: Database, asked: list[tuple[Claim, datetime]]) -> list[Granted | Taken]:
    claims, now = [claim for claim, _ in asked], max(now for _, now in asked)
    values = (
        (each.slot, each.fingerprint, each.token, each.lease_seconds, now + timedelta(seconds=each.keep_seconds))
        for each in claims
    )
    rows = {row["token"]: row for row in await db.fetch(_CLAIM, now, *zip(*values, strict=True))}
    return [_outcome(claim, rows[claim.token]) for claim in claims]


def _outcome(claim: Claim, row: Row) -> Granted | Taken:
    if row["granted"]:
        return Granted(resumed=row["fingerprint"] is not None)
    # No fingerprint means that another request's insert has just beaten ours. The next poll will see it.
    return Taken(row["fingerprint"] or claim.fingerprint, row["reply"])


async def _update(db: Sql, changes: str, rows: list[tuple[Any, ...]]) -> list[bool]:
    """Whether each was changed. A row is a slot, a token, and the values that `changes` knows as `$3[place]` and on."""
    statement = f"""{_HELD} UPDATE risiti_idempotency_keys AS held SET {changes}
                    FROM mine WHERE held.slot = mine.slot RETURNING mine.token"""
    changed = {row["token"] for row in await db.fetch(statement, *zip(*sorted(rows), strict=True))}
    return [token in changed for _, token, *_ in rows]


@batched
async def _renew(db: Sql, rows: list[tuple[str, str, float]]) -> list[bool]:
    return await _update(db, "lease_until = now() + make_interval(secs => ($3::float8[])[place])", rows)


@batched
async def _finish(db: Sql, rows: list[tuple[str, str, bytes, datetime]]) -> list[bool]:
    changes = "token = NULL, reply = ($3::bytea[])[place], expires_at = ($4::timestamptz[])[place]"
    return await _update(db, changes, rows)


class PostgresStore:
    def __init__(self, database: str | Database, clock: Clock | None = None) -> None:
        """Given a URL, it opens a pool and makes its table on first use in each process."""
        self._db = PerProcess(partial(_OwnDatabase, database)) if isinstance(database, str) else database
        self._clock = clock or Clock()
        self._prune_at = self._clock.now()

    async def claim(self, claim: Claim) -> Granted | Taken:
        db, now = await self._database(), self._clock.now()
        if now >= self._prune_at:
            await self._prune(db)
        return await _claim(db, (claim, now))

    async def renew(self, claim: Claim) -> None:
        await _renew(await self._database(), (claim.slot, claim.token, claim.lease_seconds))

    async def finish(self, claim: Claim, reply: bytes) -> bool:
        expires_at = self._clock.now() + timedelta(seconds=claim.keep_seconds)
        kept = False
        try:
            db = shared(claim.work or await self._database())
            kept = await _finish(db, (claim.slot, claim.token, reply, expires_at))
        finally:
            if claim.work:
                await claim.work.end(commit=kept)
        return kept

    async def release(self, claim: Claim, *, forget: bool) -> None:
        db = await self._database()
        if forget:
            await db.execute(
                "DELETE FROM risiti_idempotency_keys WHERE slot = $1 AND token = $2", claim.slot, claim.token
            )
        else:
            await _update(db, "token = NULL, lease_until = now()", [(claim.slot, claim.token)])

    async def close(self) -> None:
        if isinstance(self._db, PerProcess):
            await self._db.get().close()

    async def _prune(self, db: Database) -> None:
        """Deletes a batch of expired keys during a request, so that an app needs no timer."""
        now = self._clock.now()
        self._prune_at = now + _PRUNE_EVERY
        tag = await db.execute(
            """DELETE FROM risiti_idempotency_keys WHERE slot = ANY(ARRAY(
                   SELECT slot FROM risiti_idempotency_keys WHERE expires_at <= $1
                   ORDER BY expires_at LIMIT $2 FOR UPDATE SKIP LOCKED))""",
            *(now, _PRUNE_ROWS),
        )
        if tag == f"DELETE {_PRUNE_ROWS}":
            self._prune_at = now

    async def _database(self) -> Database:
        return await self._db.get().open() if isinstance(self._db, PerProcess) else self._db


class _OwnDatabase:
    def __init__(self, url: str) -> None:
        self._url = url
        self._db: Database | None = None
        self._pool: asyncpg.Pool | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> Database:
        if self._db is None:
            async with self._opening:
                self._pool = self._pool or await new_pool(
                    self._url, min_size=0, max_size=_POOL_SIZE, timeout=_CONNECT_SECONDS
                )
            db = Database(self._url, self._pool)
            await _make_table(db)
            self._db = db
        return self._db

    async def close(self) -> None:
        if pool := self._pool:
            self._db = self._pool = None
            await pool.close()


async def forget_all(tx: Sql) -> None:
    await tx.execute("DELETE FROM risiti_idempotency_keys")


async def end_future_leases(tx: Sql) -> None:
    """After the clock was ahead. A lease goes by the database's clock, which may have leapt with ours."""
    await tx.execute(
        "UPDATE risiti_idempotency_keys SET lease_until = now() WHERE lease_until > now() + interval '5 minutes'"
    )


async def _make_table(db: Database) -> None:
    # Looking first lets a role that may create nothing use a table that was made for it.
    if await db.fetchval("SELECT to_regclass('risiti_idempotency_keys') IS NULL"):
        async with db.transaction() as tx:
            await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("migrations"))
            await tx.execute(shipped()["0004_idempotency.sql"])
