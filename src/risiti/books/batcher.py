"""Webhooks' way into the books: those that arrive together, for any tenants, share a commit."""

import asyncio

from risiti.books.received import NoticeResult, ReceivedNotice
from risiti.books.service import BATCH_SIZE, Books
from risiti.errors import Unavailable
from risiti.infra.db import GroupCommit

_MAX_WAITING = 4096  # A second or two of work. Beyond it, a quick refusal serves the provider better.
_MAX_WAITING_BYTES = 64 << 20
_PATIENCE_SECONDS = 10


class Batcher:
    def __init__(self, books: Books) -> None:
        self._group = GroupCommit(books.db, books.record_in, BATCH_SIZE, books.keep_unapplied)
        self.waiting = 0
        self._waiting_bytes = 0

    async def record(self, received: ReceivedNotice) -> NoticeResult:
        if self.waiting >= _MAX_WAITING or self._waiting_bytes >= _MAX_WAITING_BYTES:
            raise Unavailable("Too many notices are waiting. Send this one again.", code="overloaded", retry_after=1)
        result = self._group.submit(received.actor.tenant_id, received)
        self.waiting += 1
        self._waiting_bytes += len(received.notice.body)
        result.add_done_callback(lambda _: self._no_longer_waits(received))
        await asyncio.wait([result], timeout=_PATIENCE_SECONDS)
        if not result.done():  # It stays in the queue: Daraja will not send it again.
            raise Unavailable("The database is too slow. Send this notice again.", retry_after=2)
        return result.result()

    def _no_longer_waits(self, received: ReceivedNotice) -> None:
        self.waiting -= 1
        self._waiting_bytes -= len(received.notice.body)

    async def drain(self) -> None:
        await self._group.drain()
