"""asyncmy behind the calls of asyncpg, so that one statement serves both kinds of database."""

import asyncio
import re
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from asyncmy.connection import Connection
from asyncmy.cursors import DictCursor

from risiti.infra.db import Row

_PARAMETER = re.compile(r"= ANY \(\$(?P<many>\d+)\)|\$(?P<one>\d+)")
_LARGEST_REPLY = 64 * 2**20  # A tenant's server must not be able to fill our memory.


class _Meter:
    """Stands in for the driver's event loop, to count the bytes that arrive. The driver itself has no such limit."""

    def __init__(self) -> None:
        self._room = _LARGEST_REPLY

    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio.get_running_loop(), name)

    async def create_connection(self, make: Callable[[], Any], *args: Any, **options: Any) -> Any:
        protocol = make()
        take = protocol.buffer_updated

        def count(size: int) -> None:
            self._room -= size
            if self._room >= 0:
                take(size)
            elif protocol.transport:
                protocol.transport.abort()

        protocol.buffer_updated = count
        return await asyncio.get_running_loop().create_connection(lambda: protocol, *args, **options)

    @contextmanager
    def one_reply(self) -> Iterator[None]:
        self._room = _LARGEST_REPLY
        try:
            yield
        except Exception:
            if self._room < 0:
                raise ValueError(f"its reply is larger than {_LARGEST_REPLY // 2**20} MB.") from None
            raise


class _Cursor(DictCursor):
    async def _show_warnings(self, conn: Any) -> None:
        """The driver would write them to our log, and a warning may quote a password."""


class Driver:
    def __init__(self, connection: Any, seconds: float) -> None:
        self._connection, self._seconds, self._meter = connection, seconds, _Meter()
        connection._loop = self._meter

    @classmethod
    async def connect(
        cls, host: str, port: int, database: str, user: str, password: str, tls: ssl.SSLContext | None, seconds: float
    ) -> Self:
        connection = Connection(  # type: ignore[no-untyped-call]
            host=host,
            port=port,
            database=database,
            user=user,
            password=password.encode(),  # Given text, the driver would encode it as Latin-1.
            ssl=tls,
            autocommit=True,
            local_infile=False,  # Otherwise the server could ask for any file of this machine.
            allow_public_key_retrieval=tls is None,  # MySQL 8 has no other way to log in without TLS.
            program_name="risiti",
        )
        driver = cls(connection, seconds)
        with driver._meter.one_reply():
            async with asyncio.timeout(seconds):
                await connection.connect()
        return driver

    async def fetch(self, query: str, /, *args: Any) -> Sequence[Row]:
        with self._meter.one_reply():
            async with asyncio.timeout(self._seconds), self._connection.cursor(_Cursor) as cursor:
                await cursor.execute(*_translated(query, args))
                return list(await cursor.fetchall() or ())

    async def execute(self, query: str, /, *args: Any) -> str:
        await self.fetch(query, *args)
        return ""

    async def fetchrow(self, query: str, /, *args: Any) -> Row | None:
        return next(iter(await self.fetch(query, *args)), None)

    async def fetchval(self, query: str, /, *args: Any) -> Any:
        row = await self.fetchrow(query, *args)
        return next(iter(row.values())) if row else None

    async def close(self) -> None:
        """Says goodbye, or the server would log a warning about each connection."""
        try:
            async with asyncio.timeout(1):
                await self._connection.ensure_closed()
        finally:
            self._connection.close()


def _translated(query: str, args: Sequence[Any]) -> tuple[str, list[Any] | None]:
    """Turns `$1` and `= ANY ($1)` into the driver's placeholders. The driver does the quoting."""
    values: list[Any] = []

    def placeholder(found: re.Match[str]) -> str:
        if found["one"]:
            values.append(args[int(found["one"]) - 1])
            return "%s"
        many = list(args[int(found["many"]) - 1]) or [None]
        values.extend(many)
        return f"IN ({', '.join(['%s'] * len(many))})"

    return (_PARAMETER.sub(placeholder, query.replace("%", "%%")), values) if args else (query, None)
