"""Opens a connection to the primary, and has the kernel end it if that machine falls silent."""

import asyncio
import socket
from typing import Any
from urllib.parse import urlsplit

import asyncpg

# With no primary yet, each try lasts until the silent host is given up, so this adds to the length of a failover.
_ONE_OF_SEVERAL_SECONDS = 3
# The server's kernel answers however long a statement or a commit waits, so only a lost machine or route is silent.
# Left alone, Linux waits a quarter of an hour for a statement to be acknowledged, and for ever for its result.
_SILENCE_SECONDS = 10
_TCP_OPTIONS = {
    "TCP_KEEPIDLE": _SILENCE_SECONDS - 6,
    "TCP_KEEPINTVL": 2,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": _SILENCE_SECONDS * 1000,
}


async def connect(url: str, *, timeout: float, **options: Any) -> Any:
    """As `asyncpg.connect`, which tries a URL's hosts in turn, and so never gets past one that is silent."""
    parts = urlsplit(url)
    account, at, hosts = parts.netloc.rpartition("@")
    if "," in hosts:
        urls = [parts._replace(netloc=account + at + host).geturl() for host in hosts.split(",")]
        connection = await _primary_among(urls, timeout=min(timeout, _ONE_OF_SEVERAL_SECONDS), **options)
    else:
        connection = await asyncpg.connect(url, timeout=timeout, **options)
    _end_when_silent(connection._transport.get_extra_info("socket"))  # asyncpg has no setting for keepalives.
    return connection


async def _primary_among(urls: list[str], **options: Any) -> Any:
    tries = [asyncio.create_task(asyncpg.connect(url, target_session_attrs="read-write", **options)) for url in urls]
    primary, errors = None, []
    try:
        for ended in asyncio.as_completed(tries):
            try:
                primary = await ended
                return primary
            except Exception as error:
                errors.append(error)
        raise min(errors, key=_how_vague)
    finally:
        for each in tries:
            if not each.cancel() and not each.cancelled() and not each.exception() and each.result() is not primary:
                each.result().terminate()


def _how_vague(error: Exception) -> int:
    """A wrong password says more than a host that is down, and that says more than a standby's being one."""
    return 2 if isinstance(error, asyncpg.TargetServerAttributeNotMatched) else int(isinstance(error, OSError))


def _end_when_silent(sock: socket.socket) -> None:
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):  # macOS lacks two of them.
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
