"""Provider tokens, shared by all processes, since at Daraja a new token cancels the last."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from risiti.common.clock import Clock
from risiti.infra.db import Database, Sql
from risiti.rails.calls import ProviderError
from risiti.rails.rail import Token
from risiti.tenants.vault import Vault

# One process fetches at a time. It holds a lease, not a lock, so that no transaction waits on a provider.
_FETCH_LEASE = timedelta(seconds=5)
_RENEW_EARLY_SECONDS = 120


class Tokens:
    def __init__(self, db: Database, vault: Vault, clock: Clock) -> None:
        self._db = db
        self._vault = vault
        self._clock = clock
        self._held: dict[bytes, tuple[str, datetime]] = {}
        self._turns: defaultdict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_error: dict[bytes, ProviderError] = {}

    async def get(
        self, identity: tuple[str, ...], fetch: Callable[[], Awaitable[Token]], rejected: str | None = None
    ) -> str:
        # The secret is part of the identity: knowing a tenant's consumer key must not yield its token.
        digest = hashlib.sha256(repr(identity).encode()).digest()
        error_before = self._last_error.get(digest)
        async with self._turns[digest]:
            # Those who queued behind a failed fetch share its failure, or each would wait out a time-out in turn.
            if (error := self._last_error.get(digest)) and error is not error_before:
                raise ProviderError(error.failure)
            while not self._usable(digest, rejected):
                seen = await self._read(digest)
                if self._usable(digest, rejected) or await self._fetch(digest, seen, fetch):
                    break
                await asyncio.sleep(0.05)
            return self._held[digest][0]

    def _usable(self, digest: bytes, rejected: str | None) -> bool:
        held = self._held.get(digest)
        return held is not None and held[0] != rejected and held[1] > self._clock.now()

    async def _read(self, digest: bytes) -> bytes | None:
        row = await self._db.fetchrow("SELECT sealed, expires_at FROM provider_tokens WHERE digest = $1", digest)
        if row is None or row["sealed"] is None:
            return None
        self._held[digest] = self._vault.unseal(row["sealed"], digest.hex()).decode(), row["expires_at"]
        return bytes(row["sealed"])

    async def _fetch(self, digest: bytes, seen: bytes | None, fetch: Callable[[], Awaitable[Token]]) -> bool:
        """False if another process is fetching, or has just done so."""
        now = self._clock.now()
        if not await self._db.fetchval(
            """INSERT INTO provider_tokens AS token (digest, fetching_until) VALUES ($1, $2)
               ON CONFLICT (digest) DO UPDATE SET fetching_until = $2
               WHERE coalesce(token.fetching_until < $3, true) AND token.sealed IS NOT DISTINCT FROM $4
               RETURNING true""",
            *(digest, now + _FETCH_LEASE, now, seen),
        ):
            return False
        try:
            token = await fetch()
        except Exception as error:
            if isinstance(error, ProviderError):
                self._last_error[digest] = error
            await self._db.execute("UPDATE provider_tokens SET fetching_until = NULL WHERE digest = $1", digest)
            raise
        seconds = min(max(token.lasts_seconds - _RENEW_EARLY_SECONDS, token.lasts_seconds / 2, 1), 86400)
        expires_at = self._clock.now() + timedelta(seconds=seconds)
        await self._db.execute(
            "UPDATE provider_tokens SET sealed = $2, expires_at = $3, fetching_until = NULL WHERE digest = $1",
            *(digest, self._vault.seal(token.value.encode(), digest.hex()), expires_at),
        )
        self._held[digest] = token.value, expires_at
        return True


async def forget_all(tx: Sql) -> None:
    await tx.execute("DELETE FROM provider_tokens")
