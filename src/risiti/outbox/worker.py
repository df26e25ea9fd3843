"""Claims due jobs in batches, runs them side by side, and reaps the leases of workers that died."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from risiti.common.clock import Clock
from risiti.common.text import storable
from risiti.errors import Refusal, SecretLost
from risiti.infra.db import Database, DatabaseDown
from risiti.infra.logs import log
from risiti.outbox import failures, leases, wakeups
from risiti.outbox.fairness import share_out
from risiti.outbox.handler import GiveUp, Handler, Job, Lane, Later, LeaseLost, Retry
from risiti.outbox.leaps import ClockWatch
from risiti.outbox.leases import Ending

_POLL_SECONDS = 1.0  # In case a NOTIFY is missed.
_STOP_SECONDS = 25  # Long enough for a call to a provider to end.
_NOTE_LENGTH = 500
_WHILE_SECRET_LOST = timedelta(minutes=5)  # Only a person can end this wait, and it may take them days.


class Worker:
    def __init__(
        self,
        db: Database,
        clock: Clock,
        handlers: Mapping[str, Handler],
        lease_seconds: float,
        slots: int = 512,
        watch: ClockWatch | None = None,
    ) -> None:
        self._db = db
        self._clock = clock
        self._handlers = handlers
        self._lease = timedelta(seconds=lease_seconds)
        self._slots = slots
        self._watch = watch
        self._running: dict[asyncio.Task[None], Job] = {}
        self._endings: list[Ending] = []
        self._heads: dict[Lane, datetime] = {}
        """The lanes that may have a job due before the next poll, and from when."""
        self._heard: list[tuple[Lane, datetime]] = []
        self._poll_at = 0.0
        self._wake = asyncio.Event()
        self._stopping = False
        self._tend_at = 0.0
        self._beat_at: datetime | None = None

    async def run(self) -> None:
        """Until `stop`. Jobs under way then get time to end; the leases of the rest run out."""
        listener = asyncio.create_task(self._db.listen(wakeups.CHANNEL, self._hear))
        try:
            while not self._stopping:
                await self._turn()
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    while self._running or self._endings:
                        await self._turn()
        finally:
            tasks = [listener, *self._running]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def wake(self) -> None:
        """Has it look at every lane now."""
        self._poll_at = 0
        self._wake.set()

    def _hear(self, payload: str) -> None:
        if (head := wakeups.read(payload)) is None:
            self.wake()
        else:
            self._heard.append(head)
            self._wake.set()

    async def _turn(self) -> None:
        self._wake.clear()
        pause = _POLL_SECONDS
        try:
            await self._save_endings()
            if self._watch:
                await self._watch.look()
            await self._beat()
            if time.monotonic() >= self._tend_at:
                await self._tend_leases()
            if not self._stopping:
                pause = await self._start_due_jobs()
        except DatabaseDown:
            log.warning("worker_waits_for_database")
        except Exception:
            log.exception("worker_turn_failed")
        if self._running or self._endings or not self._stopping:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, self._lease.total_seconds() / 4)):
                    await self._wake.wait()

    async def _save_endings(self) -> None:
        if endings := self._endings[:]:
            await leases.end(self._db, endings, self._clock.now())
            del self._endings[: len(endings)]
            self._heard += [(_lane_of(each.job), each.run_at) for each in endings if each.status == "waiting"]

    async def _beat(self) -> None:
        now = self._clock.now()
        if self._beat_at is None or abs(now - self._beat_at) >= failures.BEAT_EVERY:
            await failures.beat(self._db, now)
            self._beat_at = now

    async def _tend_leases(self) -> None:
        now = self._clock.now()
        if self._running:
            await leases.renew(self._db, list(self._running.values()), now + self._lease)
        async with self._db.transaction() as tx:
            # It counts as a failure, or a job that kills its worker would do so for ever.
            if expired := await leases.expired(tx, list(self._handlers), now):
                await leases.end(tx, [self._failed(job, "Its worker stopped.", 0) for job in expired], now)
                self.wake()
        self._tend_at = time.monotonic() + min(self._lease.total_seconds() / 4, _POLL_SECONDS * 2)

    async def _start_due_jobs(self) -> float:
        """Returns the seconds until it is worth looking again."""
        await self._learn_of_lanes()
        heads, now = self._heads, self._clock.now()
        due = sorted((lane for lane, at in heads.items() if at <= now), key=heads.__getitem__)
        limits = {lane: self._handlers[lane.kind].at_once for lane in due}
        if shares := share_out(limits, Counter(map(_lane_of, self._running.values())), self._slots):
            claimed = await leases.claim(self._db, shares, now, now + self._lease)
            for job in claimed:
                self._running[asyncio.create_task(self._run(job))] = job
            for emptied in Counter(shares) - Counter(map(_lane_of, claimed)):
                del heads[emptied]
            await asyncio.sleep(0)
            return 0
        until_due = ((at - now).total_seconds() for at in heads.values() if at > now)
        return min([self._poll_at - time.monotonic(), *until_due])

    async def _learn_of_lanes(self) -> None:
        """A look at every lane costs more with every tenant, so between two of those we go by notifications."""
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + _POLL_SECONDS
            found = await leases.lanes(self._db, self._clock.now() + timedelta(seconds=2 * _POLL_SECONDS))
            self._heads.clear()
            self._heard += found.items()
        for lane, at in self._heard:
            if lane.kind in self._handlers:  # A kind that we do not know is left for a newer node.
                self._heads[lane] = min(self._heads.get(lane, at), at)
        self._heard.clear()

    async def _run(self, job: Job) -> None:
        try:
            if ending := await self._attempt(job):
                self._endings.append(ending)
        finally:
            self._running.pop(asyncio.current_task(), None)  # type: ignore[arg-type]
            self._wake.set()

    async def _attempt(self, job: Job) -> Ending | None:
        handler = self._handlers[job.kind]
        try:
            async with asyncio.timeout(handler.timeout_seconds):
                note = await handler.run(job)
        except Later as later:
            return Ending(job, "waiting", later.at, 0, None)
        except LeaseLost:
            return None
        except DatabaseDown:
            return Ending(job, "waiting", self._clock.now() + timedelta(seconds=1), job.failures, None)
        except SecretLost:
            return Ending(job, "waiting", self._clock.now() + _WHILE_SECRET_LOST, job.failures, None)
        except GiveUp as error:
            return self._failed(job, str(error), None)
        except Retry as error:
            return self._failed(job, str(error), self._backoff(job, error.after_seconds))
        except Refusal as error:
            return self._failed(job, error.detail, self._backoff(job, error.retry_after or 0))
        except Exception as error:
            log.exception("job_crashed", job=job.id, kind=job.kind)
            return self._failed(job, f"Internal error ({type(error).__name__}).", self._backoff(job, 0))
        now = self._clock.now()
        return Ending(
            job, "done", now, job.failures, {"at": now, "ok": True, "note": note and storable(note, _NOTE_LENGTH)}
        )

    def _backoff(self, job: Job, at_least_seconds: float) -> float:
        gaps = self._handlers[job.kind].backoff_seconds or (0,)
        gap = gaps[min(job.failures, len(gaps) - 1)] * random.uniform(0.8, 1.2)
        return max(gap, min(at_least_seconds, max(gaps)))

    def _failed(self, job: Job, reason: str, retry_in_seconds: float | None) -> Ending:
        now = self._clock.now()
        history = {"at": now, "ok": False, "note": storable(reason, _NOTE_LENGTH)}
        if retry_in_seconds is None or job.failures >= len(self._handlers[job.kind].backoff_seconds):
            log.warning("job_dead", job=job.id, kind=job.kind, tenant=job.tenant_id)
            return Ending(job, "dead", now, job.failures + 1, history)
        return Ending(job, "waiting", now + timedelta(seconds=retry_in_seconds), job.failures + 1, history)


def _lane_of(job: Job) -> Lane:
    return Lane(job.tenant_id, job.kind, job.lane)
