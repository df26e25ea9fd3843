"""The busy ways into the books. Webhooks that arrive together share a commit, and so do payments' steps."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar, cast

from risiti.books.received import NoticeResult, ReceivedNotice
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE, Books, Step
from risiti.errors import Refusal, Unavailable
from risiti.infra.audit import Actor
from risiti.infra.db import GroupCommit

T = TypeVar("T")
R = TypeVar("R")

# A tenant may take half of each, which is a second or two of work. Beyond it, a quick refusal serves the caller better.
_ROOM_FOR_NOTICES = 8192
_ROOM_FOR_CHANGES = 2048
_BYTES_PER_PLACE = 8 << 10  # A larger notice takes more than one place, so that the room limits memory too.
_PATIENCE_SECONDS = 10


class _Line(Generic[T, R]):
    """Limits what waits for a commit. A tenant never holds more than it leaves free, so others always find room."""

    def __init__(self, group: GroupCommit[T, R], room: int, refusal: str) -> None:
        self.group = group
        self._room = room
        self._refusal = refusal
        self._held: Counter[str] = Counter()
        self._taken = 0

    def join(self, tenant_id: str, item: T, places: int = 1) -> asyncio.Future[R]:
        if self._held[tenant_id] + places > self._room - self._taken:
            raise Unavailable(self._refusal, code="overloaded", retry_after=1)
        self._held[tenant_id] += places
        self._taken += places
        result = self.group.submit(tenant_id, item)
        result.add_done_callback(partial(self._leave, tenant_id, places))
        return result

    def _leave(self, tenant_id: str, places: int, result: asyncio.Future[R]) -> None:
        if not result.cancelled():
            result.exception()  # If its caller has gone, asyncio would otherwise log the error as overlooked.
        self._held[tenant_id] -= places
        self._taken -= places

    @property
    def length(self) -> int:
        """Without what waits for its own tenant's lock, which must not make the server refuse everyone else."""
        return self._taken - sum(self._held[tenant_id] for tenant_id in self.group.tenants_apart)


class Batcher:
    def __init__(self, books: Books) -> None:
        self.notices = _Line(
            GroupCommit(books.db, books.record_in, BATCH_SIZE, books.keep_unapplied),
            _ROOM_FOR_NOTICES,
            "Too many notices are waiting. Send this one again.",
        )
        self.changes = _Line(
            GroupCommit(books.db, books.change_together_in, BATCH_SIZE),
            _ROOM_FOR_CHANGES,
            "Too many payments are waiting. Send the same request again.",
        )

    async def record(self, received: ReceivedNotice) -> NoticeResult:
        places = 1 + len(received.notice.body) // _BYTES_PER_PLACE
        result = self.notices.join(received.actor.tenant_id, received, places)
        await asyncio.wait([result], timeout=_PATIENCE_SECONDS)
        if not result.done():  # It stays in the queue: Daraja will not send it again.
            raise Unavailable("The database is too slow. Send this notice again.", retry_after=2)
        return result.result()

    async def change(self, actor: Actor, plan: LoadPlan, decision: Callable[[UnitOfWork], T]) -> T:
        """As `Books.change`, but never part of the caller's transaction. A decision should refuse before it changes."""
        result = await self.changes.join(actor.tenant_id, Step(actor, plan, decision))
        if isinstance(result, Refusal):
            raise result
        return cast(T, result)

    async def drain(self) -> None:
        await self.changes.group.drain()
        await self.notices.group.drain()
