"""Keys in PostgreSQL. Each step is one statement, so no connection is held in between."""

import asyncio
from datetime import timedelta
from functools import partial

import asyncpg

from risiti.common.clock import Clock
from risiti.idempotency.processes import PerProcess
from risiti.idempotency.store import Claim, Granted, Taken
from risiti.infra.db import Database, Sql, lock_id
from risiti.infra.db.migrate import shipped
from risiti.infra.db.pool import new_pool

_POOL_SIZE = 10
_CONNECT_SECONDS = 5
_PRUNE_EVERY = timedelta(minutes=1)
_PRUNE_ROWS = 500  # A few milliseconds for the request that happens to do it.

# Leases go by the database's clock, which all nodes share. A repeat only reads, unless there is a synchronous standby.
# A commit that was interrupted as it waited for the standby can be read, though a failover would undo it. Locking the
# row is a write, so the replay then waits until the standby has everything before it.
_CLAIM = """
    WITH found AS (
        SELECT fingerprint, reply, lease_until FROM risiti_idempotency_keys WHERE slot = $1 AND expires_at > $5
    ), claimed AS (
        INSERT INTO risiti_idempotency_keys AS held (slot, fingerprint, token, lease_until, expires_at)
        SELECT $1, $2, $3, now() + make_interval(secs => $4), $6
        WHERE NOT EXISTS (SELECT FROM found WHERE reply IS NOT NULL OR lease_until > now() OR fingerprint <> $2)
        ON CONFLICT (slot) DO UPDATE
        SET fingerprint = $2, token = $3, lease_until = excluded.lease_until, reply = NULL, expires_at = $6
        WHERE held.expires_at <= $5
           OR (held.reply IS NULL AND held.lease_until <= now() AND held.fingerprint = $2 AND EXISTS (TABLE found))
        RETURNING true
    ), replicated AS (
        SELECT FROM risiti_idempotency_keys
        WHERE slot = $1 AND expires_at > $5 AND reply IS NOT NULL AND current_setting('synchronous_standby_names') <> ''
        FOR KEY SHARE
    )
    SELECT EXISTS (TABLE claimed), (SELECT fingerprint FROM found), (SELECT reply FROM found),
           EXISTS (TABLE replicated)"""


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
        (row,) = await db.fetch(
            _CLAIM,
            *(claim.slot, claim.fingerprint, claim.token, claim.lease_seconds),
            *(now, now + timedelta(seconds=claim.keep_seconds)),
        )
        granted, fingerprint, reply, _ = row.values()
        if granted:
            return Granted(resumed=fingerprint is not None)
        # No row means that another request's insert has just beaten ours. The next poll will see it.
        return Taken(fingerprint or claim.fingerprint, reply)

    async def renew(self, claim: Claim) -> None:
        await self._update(claim, "lease_until = now() + make_interval(secs => $3)", claim.lease_seconds)

    async def finish(self, claim: Claim, reply: bytes) -> bool:
        expires_at = self._clock.now() + timedelta(seconds=claim.keep_seconds)
        changes, kept = "token = NULL, reply = $3, expires_at = $4", False
        try:
            kept = await self._update(claim, changes, reply, expires_at, db=claim.work)
        finally:
            if claim.work:
                await claim.work.end(commit=kept)
        return kept

    async def release(self, claim: Claim, *, forget: bool) -> None:
        if forget:
            db = await self._database()
            await db.execute(
                "DELETE FROM risiti_idempotency_keys WHERE slot = $1 AND token = $2", claim.slot, claim.token
            )
        else:
            await self._update(claim, "token = NULL, lease_until = now()")

    async def close(self) -> None:
        if isinstance(self._db, PerProcess):
            await self._db.get().close()

    async def _update(self, claim: Claim, changes: str, *values: object, db: Database | None = None) -> bool:
        db = db or await self._database()
        guarded = f"UPDATE risiti_idempotency_keys SET {changes} WHERE slot = $1 AND token = $2 RETURNING true"
        return bool(await db.fetchval(guarded, claim.slot, claim.token, *values))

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
