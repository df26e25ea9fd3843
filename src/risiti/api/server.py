"""Runs the app on a socket."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from risiti.api.protocol import LimitedProtocol
from risiti.errors import SetupError

_STOP_SECONDS = 25  # Long enough for a call to a provider to end.
UNREAD_SECONDS = 60


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which has more than this server to stop."""
        yield


def bind(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # A reply is two writes; the second must not wait.
    if sys.platform == "linux":  # The kernel drops a client that has stopped reading its reply, or has vanished.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_SECONDS * 1000)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    """On leaving, requests under way are answered first."""
    config = uvicorn.Config(
        app,
        http=LimitedProtocol,
        lifespan="off",
        ws="none",
        access_log=False,  # A webhook's path holds its secret.
        log_level="error",
        log_config=None,  # So that its errors pass through our own scrubbing.
        proxy_headers=False,  # `Admission` reads them, and only from trusted proxies.
        server_header=False,
        timeout_keep_alive=75,  # Longer than clients and proxies keep a connection, or one is reset as it is reused.
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started and not task.done():
            await asyncio.sleep(0.005)
        yield
    finally:
        server.should_exit = True
        await task
