"""Group commit: work that arrives while a batch is being written shares the next transaction. There is no timer.

A batch takes from every tenant in turn, so one tenant's backlog delays nobody else. Nor do its locks: a batch waits
for a lock only briefly, and then each of its tenants goes on in a transaction of its own.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from risiti.infra.db.pool import Database, DatabaseDown, Sql

T = TypeVar("T")
R = TypeVar("R")

_WRITERS = 2  # One decides while the other waits for the database.
_LOCK_WAIT_MS = 100  # Longer than the other writer's batch takes, which may hold the same rows.


class _Waiting(NamedTuple):
    tenant_id: str
    item: Any
    result: asyncio.Future[Any]


class GroupCommit(Generic[T, R]):
    def __init__(
        self,
        db: Database,
        work: Callable[[Sql, list[T]], Awaitable[Sequence[R]]],
        size: int,
        rescue: Callable[[T, Exception], Awaitable[R]] | None = None,
    ) -> None:
        """`work` gives a result for each item. If it raises, it is run again with fewer, and at last with one alone.

        An item that fails alone raises that error to its caller, or goes to `rescue`.
        """
        self._db = db
        self._work = work
        self._size = size
        self._rescue = rescue
        self._queues: dict[str, deque[_Waiting]] = {}
        self._apart: dict[str, deque[_Waiting]] = {}
        """The queues of tenants that have a writer of their own for now."""
        self._writers = 0
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, tenant_id: str, item: T) -> asyncio.Future[R]:
        """The result comes after the commit. The work is done even if the caller stops waiting for it."""
        waiting = _Waiting(tenant_id, item, asyncio.get_running_loop().create_future())
        if tenant_id in self._apart:
            self._apart[tenant_id].append(waiting)
        else:
            self._queues.setdefault(tenant_id, deque()).append(waiting)
            self._start_writer()
        return waiting.result

    @property
    def tenants_apart(self) -> Collection[str]:
        """Those whose work waits for a lock or a fault of their own, and not for its turn."""
        return self._apart.keys()

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _start(self, writer: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(writer))
        task.add_done_callback(self._tasks.discard)

    def _start_writer(self) -> None:
        if self._writers < _WRITERS:
            self._writers += 1
            self._start(self._write_together())

    async def _write_together(self) -> None:
        try:
            while batch := self._take_in_turn():
                try:
                    await self._commit(batch, _LOCK_WAIT_MS)
                except DatabaseDown as error:
                    _fail(batch, error)
                except Exception:
                    self._set_apart(batch)
        finally:
            self._writers -= 1

    def _take_in_turn(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        while self._queues and len(batch) < self._size:
            queue = self._queues.pop(tenant_id := next(iter(self._queues)))
            batch.append(queue.popleft())
            if queue:
                self._queues[tenant_id] = queue  # To the back of the line.
        return batch

    def _set_apart(self, batch: list[_Waiting]) -> None:
        for waiting in reversed(batch):
            if (tenant_id := waiting.tenant_id) not in self._apart:
                self._apart[tenant_id] = self._queues.pop(tenant_id, deque())
                self._start(self._write_apart(tenant_id))
            self._apart[tenant_id].appendleft(waiting)

    async def _write_apart(self, tenant_id: str) -> None:
        queue = self._apart[tenant_id]
        try:
            await self._commit_or_split([queue.popleft() for _ in range(min(len(queue), self._size))])
        finally:
            del self._apart[tenant_id]
        if queue:
            self._queues[tenant_id] = queue
            self._start_writer()

    async def _commit_or_split(self, batch: list[_Waiting]) -> None:
        try:
            await self._commit(batch, None)
        except DatabaseDown as error:
            _fail(batch, error)
        except Exception as error:
            if len(batch) > 1:
                await self._commit_or_split(batch[: len(batch) // 2])
                await self._commit_or_split(batch[len(batch) // 2 :])
            elif self._rescue is None:
                _fail(batch, error)
            else:
                try:
                    _answer(batch, [await self._rescue(batch[0].item, error)])
                except Exception as last:
                    _fail(batch, last)

    async def _commit(self, batch: list[_Waiting], lock_wait_ms: int | None) -> None:
        items = [waiting.item for waiting in batch]
        _answer(batch, await self._db.atomically(lambda tx: self._work(tx, items), lock_wait_ms))


def _answer(batch: list[_Waiting], results: Sequence[object]) -> None:
    for waiting, result in zip(batch, results, strict=True):
        if not waiting.result.done():
            waiting.result.set_result(result)


def _fail(batch: list[_Waiting], error: Exception) -> None:
    for waiting in batch:
        if not waiting.result.done():
            waiting.result.set_exception(error)
