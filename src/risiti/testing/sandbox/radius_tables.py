"""A scratch RADIUS database on loopback TCP, for a machine without FreeRADIUS."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

import asyncpg

from risiti.common.clock import Clock

# Only the tables and columns that Risiti touches, under FreeRADIUS's names.
_SCHEMA = """
    CREATE TABLE radcheck (id serial PRIMARY KEY, username text, attribute text, op text, value text);
    CREATE TABLE radreply (id serial PRIMARY KEY, username text, attribute text, op text, value text);
    CREATE TABLE radgroupcheck (id serial PRIMARY KEY, groupname text, attribute text, op text, value text);
    CREATE TABLE radgroupreply (id serial PRIMARY KEY, groupname text, attribute text, op text, value text);
    CREATE TABLE radusergroup (id serial PRIMARY KEY, username text, groupname text, priority integer DEFAULT 0);
    CREATE TABLE radacct (
        radacctid bigserial PRIMARY KEY, acctsessionid text, acctuniqueid text, username text, nasipaddress inet,
        framedipaddress inet, acctstarttime timestamptz, acctupdatetime timestamptz, acctstoptime timestamptz,
        acctsessiontime bigint)"""


@dataclass(frozen=True, slots=True)
class RadiusTables:
    name: str
    port: int
    password: str
    pool: Any
    clock: Clock

    @property
    def form(self) -> dict[str, Any]:
        """What `POST /v1/radius_databases` needs to know."""
        where = {"host": "127.0.0.1", "port": self.port, "database": self.name, "tls": "off"}
        return where | {"user": self.name, "password": self.password}

    async def attributes(self, login: str) -> dict[str, str]:
        rows = await self.pool.fetch(
            "SELECT attribute, value FROM (TABLE radcheck UNION ALL TABLE radreply) AS both_ WHERE username = $1", login
        )
        return dict(rows)

    async def start_session(self, nas_address: str, session_id: str, login: str, address: str) -> None:
        await self.pool.execute(
            """INSERT INTO radacct (nasipaddress, acctsessionid, acctuniqueid, username, framedipaddress, acctstarttime)
               VALUES ($1, $2, $2, $3, $4, $5)""",
            *(nas_address, session_id, login, address, self.clock.now()),
        )

    async def stop_session(self, nas_address: str, session_id: str) -> None:
        await self.pool.execute(
            "UPDATE radacct SET acctstoptime = $3 WHERE nasipaddress = $1 AND acctsessionid = $2",
            *(nas_address, session_id, self.clock.now()),
        )


@asynccontextmanager
async def open_radius_tables(cluster_url: str, clock: Clock, schema: str = _SCHEMA) -> AsyncIterator[RadiusTables]:
    """A database and a user of their own in an embedded cluster, dropped afterwards."""
    name, password = f"radius_{secrets.token_hex(4)}", secrets.token_hex(16)
    async with AsyncExitStack() as stack:
        admin = await asyncpg.connect(cluster_url)
        stack.push_async_callback(admin.close)
        await admin.execute(f"CREATE USER {name}")
        await admin.execute(f"CREATE DATABASE {name} OWNER {name}")
        stack.push_async_callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
        pool = await stack.enter_async_context(asyncpg.create_pool(cluster_url, user=name, database=name, min_size=1))
        await pool.execute(schema)
        port = await stack.enter_async_context(on_loopback(cluster_url, name, password))
        yield RadiusTables(name, port, password, pool, clock)


@asynccontextmanager
async def on_loopback(cluster_url: str, user: str, password: str) -> AsyncIterator[int]:
    """A TCP port for the cluster's private socket.

    The cluster trusts whoever reaches that socket, and anyone on this machine can reach the port. So the port asks
    for the password itself, and lets in only this user.
    """
    (folder,) = parse_qs(urlsplit(cluster_url).query)["host"]
    callers: set[asyncio.StreamWriter] = set()

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        callers.add(writer)
        with suppress(OSError, EOFError, ValueError):
            if startup := await _log_in(reader, writer, user, password):
                from_server, to_server = await asyncio.open_unix_connection(f"{folder}/.s.PGSQL.5432")
                to_server.write(startup)
                await asyncio.gather(_pipe(reader, to_server), _pipe(from_server, writer))
        callers.discard(writer)
        writer.close()

    server = await asyncio.start_server(admit, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for writer in callers:
            writer.close()


async def _log_in(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, user: str, password: str) -> bytes | None:
    """The opening of PostgreSQL's protocol. Returns the start-up message of a caller who may come in."""
    while len(startup := await _message(reader)) == 8:  # An offer of encryption.
        writer.write(b"N")
    writer.write(b"R\0\0\0\x08\0\0\0\x03")
    await reader.readexactly(1)
    given, words = (await _message(reader))[4:-1], startup[8:].split(b"\0")
    users = [value for name, value in zip(words[::2], words[1::2], strict=False) if name == b"user"]
    if users == [user.encode()] and secrets.compare_digest(given, password.encode()):
        return startup
    refusal = b"SFATAL\0C28P01\0Mpassword authentication failed\0\0"
    writer.write(b"E" + (len(refusal) + 4).to_bytes(4) + refusal)
    return None


async def _message(reader: asyncio.StreamReader) -> bytes:
    length = await reader.readexactly(4)
    return length + await reader.readexactly(int.from_bytes(length) - 4)


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()
