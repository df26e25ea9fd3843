"""Leases on slots. A slot is one caller's key on one path, and only the holder of its lease runs the request."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from risiti.errors import Conflict, Unavailable
from risiti.idempotency.keys import KeyReused
from risiti.idempotency.processes import PerProcess
from risiti.idempotency.store import Claim, Granted, Store, Taken
from risiti.infra.db import RequestTransaction
from risiti.infra.logs import log

WAIT_SECONDS = 10.0
LEASE_SECONDS = 6.0  # Shorter than the wait, so that a retry sent right after a crash takes over and is answered.
KEEP_SECONDS = 7 * 86400.0

_RENEWALS_PER_LEASE = 4  # So a holder can miss three renewals and keep its lease.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 0.2


class StillRunning(Conflict):
    code = "request-in-progress"

    def __init__(self) -> None:
        super().__init__("An earlier copy of this request is still running. Send it again, unchanged.", retry_after=1)


def slot_of(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Lease:
    """Renews itself until it is finished or released."""

    def __init__(self, store: Store, claim: Claim, resumed: bool) -> None:
        self.resumed = resumed
        self._store = store
        self._claim = claim
        self._renewals: set[asyncio.Task[None]] = set()
        self._renew_later()

    async def finish(self, reply: bytes) -> None:
        """Stores the reply. Raises a refusal if the work was to commit with it, and that may have failed."""
        if not (self._claim.work and self._claim.work.is_open):
            await self._end(self._store.finish(self._claim, reply))
            return
        self._timer.cancel()
        if not await self._store.finish(self._claim, reply):
            raise StillRunning  # Our lease ran out, and a retry has taken over.

    async def release(self, *, forget: bool) -> None:
        if self._claim.work:
            with suppress(Unavailable):  # A lost connection has rolled back by itself.
                await self._claim.work.end(commit=False)
        await self._end(self._store.release(self._claim, forget=forget))

    async def _end(self, last_call: Awaitable[object]) -> None:
        try:
            await last_call
        except Unavailable:
            # The work is done, so its answer still goes out. The lease runs out, as after a crash.
            log.warning("idempotency_key_left_unfinished")
        finally:
            self._timer.cancel()

    def _renew_later(self) -> None:
        # A timer and not a task, since most requests end before the first renewal.
        gap = self._claim.lease_seconds / _RENEWALS_PER_LEASE
        self._timer = asyncio.get_running_loop().call_later(gap, self._start_renewal)

    def _start_renewal(self) -> None:
        self._renew_later()
        if not self._renewals:
            self._renewals.add(task := asyncio.create_task(self._renew()))
            task.add_done_callback(self._renewals.discard)

    async def _renew(self) -> None:
        with suppress(Unavailable):
            await self._store.renew(self._claim)


class Leases:
    def __init__(
        self,
        store: Store,
        wait_seconds: float = WAIT_SECONDS,
        lease_seconds: float = LEASE_SECONDS,
        keep_seconds: float = KEEP_SECONDS,
    ) -> None:
        if not 0 < lease_seconds < keep_seconds or wait_seconds < 0:
            raise ValueError("lease_seconds must lie between 0 and keep_seconds, and wait_seconds may not be negative.")
        self.store = store
        self._wait_seconds = wait_seconds
        self._lease_seconds = lease_seconds
        self._keep_seconds = keep_seconds
        self._queues = PerProcess(WeakValueDictionary[str, asyncio.Lock])

    async def acquire(self, slot: str, fingerprint: str, work: RequestTransaction | None = None) -> Lease | bytes:
        """Returns a lease to run the request, or the stored reply if it has run already."""
        claim = Claim(slot, fingerprint, secrets.token_hex(12), self._lease_seconds, self._keep_seconds, work)
        found = await self.store.claim(claim)
        if isinstance(found, Taken) and found.is_running(claim):
            found = await self._wait(claim)
        if isinstance(found, Granted):
            return Lease(self.store, claim, found.resumed)
        if found.fingerprint != fingerprint:
            raise KeyReused
        if found.reply is None:
            raise StillRunning
        return found.reply

    @asynccontextmanager
    async def lock(self, *name: str) -> AsyncIterator[None]:
        """A lock across processes that uses no connection. If its holder dies, it is free when the lease ends."""
        lease = await self.acquire(slot_of(*name), "lock")
        if not isinstance(lease, Lease):
            raise RuntimeError("A lock's name is also a request's slot.")
        try:
            yield
        finally:
            await lease.release(forget=True)

    async def _wait(self, claim: Claim) -> Granted | Taken:
        deadline, pause = time.monotonic() + self._wait_seconds, _FIRST_PAUSE_SECONDS
        # Duplicates in this process queue here, so that only one polls. The first in line has the first deadline.
        async with self._queues.get().setdefault(claim.slot, asyncio.Lock()):
            while True:
                found, left = await self.store.claim(claim), deadline - time.monotonic()
                if isinstance(found, Granted) or not found.is_running(claim) or left <= 0:
                    return found
                await asyncio.sleep(min(pause, left))
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
