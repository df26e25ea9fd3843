"""Group commit: webhooks that arrive while a batch is being written share the next one. There is no timer."""

import asyncio
from collections import Counter, deque

from risiti.books.received import NoticeResult, ReceivedNotice
from risiti.books.service import BATCH_SIZE, Books
from risiti.errors import Unavailable

_WRITERS_PER_TENANT = 2  # One decides while the other waits for the database.
_MAX_WAITING = 4096  # A second or two of work. Beyond it, a quick refusal serves the provider better.
_MAX_WAITING_BYTES = 64 << 20
_PATIENCE_SECONDS = 10

_Waiting = tuple[ReceivedNotice, asyncio.Future[NoticeResult]]


class Batcher:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._queues: dict[str, deque[_Waiting]] = {}
        self._writers: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self.waiting = 0
        self._waiting_bytes = 0

    async def record(self, received: ReceivedNotice) -> NoticeResult:
        tenant_id, size = received.actor.tenant_id, len(received.notice.body)
        if self.waiting >= _MAX_WAITING or self._waiting_bytes >= _MAX_WAITING_BYTES:
            raise Unavailable("Too many notices are waiting. Send this one again.", code="overloaded", retry_after=1)
        result: asyncio.Future[NoticeResult] = asyncio.get_running_loop().create_future()
        self._queues.setdefault(tenant_id, deque()).append((received, result))
        self.waiting += 1
        self._waiting_bytes += size
        if self._writers[tenant_id] < _WRITERS_PER_TENANT:
            self._writers[tenant_id] += 1
            task = asyncio.create_task(self._write(tenant_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await result
        except TimeoutError:  # It stays in the queue: Daraja will not send it again.
            raise Unavailable("The database is too slow. Send this notice again.", retry_after=2) from None

    async def drain(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _write(self, tenant_id: str) -> None:
        queue = self._queues[tenant_id]
        try:
            while batch := [queue.popleft() for _ in range(min(len(queue), BATCH_SIZE))]:
                await self._answer(batch)
        finally:
            self._writers[tenant_id] -= 1

    async def _answer(self, batch: list[_Waiting]) -> None:
        try:
            results = await self._books.record([received for received, _ in batch])
        except Exception as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
        self.waiting -= len(batch)
        self._waiting_bytes -= sum(len(received.notice.body) for received, _ in batch)
