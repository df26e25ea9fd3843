"""Views of the database in which several steps share one transaction."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from risiti.infra.db.pool import Database, Notification, Sql, T


class _Undone(Exception):
    """Raised to make the transaction roll back."""


class RequestTransaction(Database):
    """Commits a request's work together with its stored reply.

    From its first `transaction` or `execute` until `end`, everything is one transaction. So a request makes its
    network calls before it writes. One that cannot says so with `step_by_step`.
    """

    def __init__(self, db: Database) -> None:
        super().__init__(db._url, db._pool, db.pooled)
        self._db = db
        self._stack = AsyncExitStack()
        self._open: Any = None
        self._gathering = True

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def step_by_step(self) -> None:
        self._gathering = False

    def last_step(self) -> None:
        self._gathering = True

    async def end(self, *, commit: bool) -> None:
        self._open, self._gathering = None, False
        if commit:
            await self._stack.aclose()
        else:
            await self._stack.__aexit__(_Undone, _Undone(), None)

    async def _begin(self) -> None:
        if self._gathering and not self.is_open:
            self._open = await self._stack.enter_async_context(self._db.transaction())

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        async with self._db._watched(self._open) if self.is_open else self._db._connection() as connection:
            yield connection

    @asynccontextmanager
    async def transaction(self, mode: str = "", lock_wait_ms: int | None = None) -> AsyncIterator[Sql]:
        await self._begin()
        if not self.is_open:
            async with self._db.transaction(mode, lock_wait_ms) as tx:
                yield tx
            return
        async with self._connection() as connection:
            await connection.execute("SAVEPOINT step")
            try:
                yield connection
            except Exception:
                await connection.execute("ROLLBACK TO step")
                raise

    async def execute(self, query: str, /, *args: Any) -> str:
        await self._begin()
        return await super().execute(query, *args)

    def notify(self, *notifications: Notification) -> None:
        (self._open if self.is_open else self._db).notify(*notifications)


def shared(db: Sql) -> Sql:
    """Where a statement of `db` would run just now. Requests that get the same answer can share one statement."""
    return db._db if isinstance(db, RequestTransaction) and not db.is_open else db


class Enclosed(Database):
    """Runs everything in a transaction that the caller began, and will commit, roll back or try again as a whole."""

    def __init__(self, db: Database, tx: Sql) -> None:
        super().__init__(db._url, db._pool, db.pooled)
        self._tx = tx

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        yield self._tx

    @asynccontextmanager
    async def transaction(self, mode: str = "", lock_wait_ms: int | None = None) -> AsyncIterator[Sql]:
        yield self._tx

    async def atomically(self, work: Callable[[Sql], Awaitable[T]], lock_wait_ms: int | None = None) -> T:
        return await work(self._tx)

    def notify(self, *notifications: Notification) -> None:
        self._tx.notify(*notifications)
