"""The busy ways into the books. Webhooks that arrive together share a commit, and so do payments' steps."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from risiti.books.received import NoticeResult, ReceivedNotice
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE, Books, Step
from risiti.errors import Refusal, Unavailable
from risiti.infra.audit import Actor
from risiti.infra.db import GroupCommit

T = TypeVar("T")

_MAX_WAITING = 4096  # A second or two of work. Beyond it, a quick refusal serves the provider better.
_MAX_WAITING_BYTES = 64 << 20
_PATIENCE_SECONDS = 10
_MAX_CHANGES_APART = 256


class Batcher:
    def __init__(self, books: Books) -> None:
        self._notices = GroupCommit(books.db, books.record_in, BATCH_SIZE, books.keep_unapplied)
        self._steps = GroupCommit(books.db, books.change_together_in, BATCH_SIZE)
        self._changes: Counter[str] = Counter()
        self.waiting = 0
        self._waiting_bytes = 0

    async def record(self, received: ReceivedNotice) -> NoticeResult:
        if self.waiting >= _MAX_WAITING or self._waiting_bytes >= _MAX_WAITING_BYTES:
            raise Unavailable("Too many notices are waiting. Send this one again.", code="overloaded", retry_after=1)
        result = self._notices.submit(received.actor.tenant_id, received)
        self.waiting += 1
        self._waiting_bytes += len(received.notice.body)
        result.add_done_callback(partial(self._no_longer_waits, received))
        await asyncio.wait([result], timeout=_PATIENCE_SECONDS)
        if not result.done():  # It stays in the queue: Daraja will not send it again.
            raise Unavailable("The database is too slow. Send this notice again.", retry_after=2)
        return result.result()

    def _no_longer_waits(self, received: ReceivedNotice, result: asyncio.Future[NoticeResult]) -> None:
        result.exception()  # If its sender has gone, asyncio would otherwise log the error as overlooked.
        self.waiting -= 1
        self._waiting_bytes -= len(received.notice.body)

    async def change(self, actor: Actor, plan: LoadPlan, decision: Callable[[UnitOfWork], T]) -> T:
        """As `Books.change`, but never part of the caller's transaction. A decision should refuse before it changes."""
        tenant_id = actor.tenant_id
        if self._changes[tenant_id] >= _MAX_CHANGES_APART and self._steps.is_apart(tenant_id):
            detail = "Too many payments are waiting. Send the same request again."
            raise Unavailable(detail, code="overloaded", retry_after=1)
        self._changes[tenant_id] += 1
        try:
            result = await self._steps.submit(tenant_id, Step(actor, plan, decision))
        finally:
            self._changes[tenant_id] -= 1
            if not self._changes[tenant_id]:
                del self._changes[tenant_id]
        if isinstance(result, Refusal):
            raise result
        return cast(T, result)

    @property
    def changes_waiting(self) -> int:
        """Not those that wait for their own tenant's lock, which must not make the server refuse everyone else."""
        return sum(count for tenant_id, count in self._changes.items() if not self._steps.is_apart(tenant_id))

    async def drain(self) -> None:
        await self._steps.drain()
        await self._notices.drain()
