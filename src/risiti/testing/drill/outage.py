"""A door in front of one provider. While it is shut, connections are refused, as by a host that is down."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from yarl import URL


class Door:
    def __init__(self, provider_url: str, port: int) -> None:
        self._provider = URL(provider_url)
        self.is_open = False
        self._port = port
        self._server: asyncio.Server | None = None
        self._sockets: set[asyncio.StreamWriter] = set()

    @property
    def url(self) -> str:
        return str(self._provider.with_port(self._port))

    async def open(self) -> None:
        if not self.is_open:
            self.is_open = True
            self._server = await asyncio.start_server(self._relay, "127.0.0.1", self._port, reuse_port=True)

    def shut(self) -> None:
        """Calls that are under way lose their replies."""
        if self._server:
            self._server.close()
            self._server, self.is_open = None, False
        for each in self._sockets:
            each.transport.abort()

    async def _relay(self, from_engine: asyncio.StreamReader, to_engine: asyncio.StreamWriter) -> None:
        self._sockets.add(to_engine)
        try:
            with suppress(OSError):
                from_provider, to_provider = await asyncio.open_connection(self._provider.host, self._provider.port)
                await asyncio.gather(_copy(from_engine, to_provider), _copy(from_provider, to_engine))
        finally:
            self._sockets.discard(to_engine)
            to_engine.close()


@asynccontextmanager
async def open_door(provider_url: str) -> AsyncIterator[Door]:
    with socket.socket() as keeper:  # It never listens. It keeps the port from other programs while the door is shut.
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        keeper.bind(("127.0.0.1", 0))
        door = Door(provider_url, keeper.getsockname()[1])
        await door.open()
        try:
            yield door
        finally:
            door.shut()


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await source.read(1 << 16):
            target.write(chunk)
    target.close()
