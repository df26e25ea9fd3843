"""A typed wrapper of asyncpg, which turns a lost database into one clear refusal."""

import asyncio
import hashlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import asyncpg
from pydantic_core import from_json, to_json

from risiti.errors import Code, Overtaken, Unavailable
from risiti.infra.db.connecting import connect, explaining_failure, out_of_reach
from risiti.infra.logs import log, once_in_a_while

Row = Mapping[str, Any]
T = TypeVar("T")

_ACQUIRE_SECONDS = 8  # Providers give up on a webhook soon after this.
_STATEMENTS_KEPT = 500
_POOLED_POLL_SECONDS = 0.2
_TRIES = 4  # A transaction that loses a race nearly always wins the next try. More would hide a bug.
_NO_WRITES = (asyncpg.DiskFullError, asyncpg.ReadOnlySQLTransactionError, asyncpg.PostgresIOError)
_DOWN = (
    *_NO_WRITES,
    OSError,
    asyncpg.TargetServerAttributeNotMatched,  # No host of several is the primary yet.
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)
_SESSION = {
    "jit": "off",
    # A frozen process must not keep its locks.
    "idle_in_transaction_session_timeout": "30s",
}


class DatabaseDown(Unavailable):
    code: Code = "database-unavailable"

    def __init__(self) -> None:
        super().__init__("The database cannot be reached or written to. Send the same request again.", retry_after=2)


class SchemaChanged(DatabaseDown):
    """A newer node's migration outdated a prepared statement. The next try prepares it afresh."""


_LOST_RACE = (
    Overtaken,
    SchemaChanged,
    asyncpg.DeadlockDetectedError,
    asyncpg.SerializationError,
    asyncpg.UniqueViolationError,
)


class Notification(NamedTuple):
    channel: str
    payload: str = ""


class Sql(Protocol):
    """Where a statement runs: inside a transaction, or alone on the pool."""

    async def execute(self, query: str, /, *args: Any) -> str: ...
    async def fetch(self, query: str, /, *args: Any) -> Sequence[Row]: ...
    async def fetchrow(self, query: str, /, *args: Any) -> Row | None: ...
    async def fetchval(self, query: str, /, *args: Any) -> Any: ...
    def notify(self, *notifications: Notification) -> None:
        """Sends them just after the commit, if the process lives.

        A NOTIFY inside a transaction would hold a lock on the whole server until the commit is on disk.
        """


class _Connection(asyncpg.Connection):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.unsent: list[Notification] = []

    def notify(self, *notifications: Notification) -> None:
        self.unsent += notifications


async def new_pool(url: str, **options: Any) -> Any:
    """A pool of the connections that a `Database` needs. The options are asyncpg's."""
    return await asyncpg.create_pool(url, connect=connect, connection_class=_Connection, **options)


def lock_id(*parts: object) -> int:
    """The number of an advisory lock. A collision only makes two unrelated transactions wait for each other."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True)


class Database:
    def __init__(self, url: str, pool: Any, pooled: bool = False) -> None:
        self._url = url
        self._pool = pool
        self.pooled = pooled
        """Behind a pooler such as PgBouncer, where nothing may outlive a transaction."""
        self.waiting = 0
        """How many tasks are waiting for a connection."""
        self.write_refused_at = -math.inf
        """When a write was last refused, by `time.monotonic`."""
        self._unsent: set[Notification] = set()
        self._notifier: asyncio.Task[None] | None = None
        self._settings = (
            "".join(f"; SET LOCAL {name} = '{value}'" for name, value in _SESSION.items()) if pooled else ""
        )

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, size: int = 10) -> AsyncIterator[Self]:
        with explaining_failure(url):
            pooled = await _is_pooled(url)
            pool = await new_pool(
                url,
                min_size=1,
                max_size=size,
                timeout=_ACQUIRE_SECONDS,
                init=_speak_json,
                reset=_leave_as_is,
                statement_cache_size=0 if pooled else _STATEMENTS_KEPT,
                server_settings={"application_name": "risiti", **({} if pooled else _SESSION)},
            )
        db = cls(url, pool, pooled)
        try:
            yield db
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(db.until_notified(), _ACQUIRE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(pool.close(), _ACQUIRE_SECONDS)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        self.waiting += 1
        try:
            connection = await self._pool.acquire(timeout=_ACQUIRE_SECONDS)
        except (*_DOWN, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            raise self.down(error) from error
        finally:
            self.waiting -= 1
        try:
            async with self._watched(connection):
                yield connection
        finally:
            with suppress(*_DOWN, asyncpg.InterfaceError, asyncpg.InternalClientError):
                await self._pool.release(connection)

    @asynccontextmanager
    async def _watched(self, connection: Any) -> AsyncIterator[Any]:
        try:
            yield connection
        except _DOWN as error:
            if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                await self._pool.expire_connections()  # They lead to a standby, and the URL may lead elsewhere by now.
            raise self.down(error) from error
        except (asyncpg.InterfaceError, asyncpg.InternalClientError, AttributeError) as error:
            if _is_lost(connection):  # The pool's proxy for it then lacks the attributes of `_Connection`.
                raise self.down(error) from error
            raise
        except asyncpg.InvalidCachedStatementError as error:
            raise SchemaChanged from error

    async def hosts_out_of_reach(self) -> dict[str, str]:
        return await out_of_reach(self._url)

    def down(self, cause: Exception) -> DatabaseDown:
        """The refusal for the caller. Its cause is for the operator alone, so that goes to the log."""
        if isinstance(cause, _NO_WRITES):
            self.write_refused_at = time.monotonic()
        if once_in_a_while(type(cause).__name__):
            # Only the first line, since the detail under it can quote a row.
            said = str(cause).partition("\n")[0] or "no answer in time"
            log.error("database_unavailable", cause=type(cause).__name__, said=said)
        return DatabaseDown()

    @asynccontextmanager
    async def transaction(self, mode: str = "", lock_wait_ms: int | None = None) -> AsyncIterator[Sql]:
        """Commits on leaving. Make no network call, and ask the pool for nothing, while inside."""
        limit = f"; SET LOCAL lock_timeout = {lock_wait_ms}" if lock_wait_ms else ""
        async with self._connection() as connection:
            unsent = connection.unsent
            unsent.clear()
            try:
                await connection.execute(f"BEGIN {mode}{self._settings}{limit}")
                yield connection
            except BaseException:
                if not _is_lost(connection):
                    await connection.execute("ROLLBACK")
                raise
            # A cancelled COMMIT can report success before a standby has it, so see it through.
            commit = asyncio.ensure_future(connection.execute("COMMIT"))
            try:
                await asyncio.shield(commit)
            except asyncio.CancelledError:
                await commit
                raise
            self.notify(*unsent)

    async def atomically(self, work: Callable[[Sql], Awaitable[T]], lock_wait_ms: int | None = None) -> T:
        """Runs `work` in a transaction, from the start again if it loses a race."""
        for _ in range(_TRIES - 1):
            with suppress(*_LOST_RACE):
                async with self.transaction(lock_wait_ms=lock_wait_ms) as tx:
                    return await work(tx)
        async with self.transaction(lock_wait_ms=lock_wait_ms) as tx:
            return await work(tx)

    def step_by_step(self) -> None:
        """From here on each transaction commits by itself, as it always does outside a `RequestTransaction`.

        It is for work that calls a provider between two commits, or that is too long for one. Such work must be
        safe to run again from the start.
        """

    def last_step(self) -> None:
        """Ends `step_by_step`: what is written from here on commits with the request's reply."""

    def notify(self, *notifications: Notification) -> None:
        if notifications and not self.pooled:
            self._unsent.update(notifications)
            if self._notifier is None or self._notifier.done():
                self._notifier = asyncio.create_task(self._send_notifications())

    async def _send_notifications(self) -> None:
        while self._unsent:
            sending, self._unsent = self._unsent, set()
            with suppress(DatabaseDown):  # Whoever listens also polls.
                await self.execute(
                    "SELECT pg_notify(channel, payload) FROM unnest($1::text[], $2::text[]) AS each(channel, payload)",
                    *zip(*sending, strict=True),
                )

    async def until_notified(self) -> None:
        if self._notifier:
            await self._notifier

    async def listen(self, channel: str, hear: Callable[[str], None]) -> None:
        """Calls `hear` with the payload of each NOTIFY until cancelled, and outlives restarts of the database.

        An empty payload says that anything may have been missed.
        """
        while self.pooled:  # No LISTEN works there, so poll.
            await asyncio.sleep(_POOLED_POLL_SECONDS)
            hear("")
        while True:
            with suppress(*_DOWN, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError):
                connection = await connect(self._url, timeout=_ACQUIRE_SECONDS)
                try:
                    await connection.add_listener(channel, lambda *notification: hear(notification[-1]))
                    hear("")
                    while not connection.is_closed():
                        await asyncio.sleep(1)
                finally:
                    connection.terminate()
            await asyncio.sleep(1)

    async def execute(self, query: str, /, *args: Any) -> str:
        async with self._connection() as connection:
            return str(await connection.execute(query, *args))

    async def fetch(self, query: str, /, *args: Any) -> Sequence[Row]:
        async with self._connection() as connection:
            rows: Sequence[Row] = await connection.fetch(query, *args)
            return rows

    async def fetchrow(self, query: str, /, *args: Any) -> Row | None:
        async with self._connection() as connection:
            row: Row | None = await connection.fetchrow(query, *args)
            return row

    async def fetchval(self, query: str, /, *args: Any) -> Any:
        async with self._connection() as connection:
            return await connection.fetchval(query, *args)


async def _is_pooled(url: str) -> bool:
    """Detects a pooler, which gives its clients a process id that is not the backend's."""
    connection = await connect(url, timeout=_ACQUIRE_SECONDS, statement_cache_size=0)
    try:
        return bool(await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid())
    finally:
        await connection.close()


def _is_lost(connection: Any) -> bool:
    try:
        return bool(connection.is_closed())
    except asyncpg.InterfaceError:  # The pool has already taken the broken connection back.
        return True


async def _speak_json(connection: Any) -> None:
    await connection.set_type_codec("json", schema="pg_catalog", format="binary", encoder=to_json, decoder=from_json)
    await connection.set_type_codec(
        "jsonb",
        schema="pg_catalog",
        format="binary",
        encoder=lambda value: b"\x01" + to_json(value),
        decoder=lambda data: from_json(data[1:]),
    )


async def _leave_as_is(connection: Any) -> None:
    """We keep no session state, so the pool's round trip to reset it is spared."""
