"""Opens a connection to the primary, and has the kernel end it if that machine falls silent."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import asyncpg

from risiti.errors import SetupError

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
_FILES = ("sslrootcert", "sslcert", "sslkey")
_FAULTS = (OSError, asyncpg.PostgresError, asyncpg.TargetServerAttributeNotMatched)


async def connect(url: str, *, timeout: float, **options: Any) -> Any:
    """As `asyncpg.connect`, which tries a URL's hosts in turn, and so never gets past one that is silent."""
    if len(urls := _by_host(url)) > 1:
        connection = await _primary_among(urls, timeout=min(timeout, _ONE_OF_SEVERAL_SECONDS), **options)
    else:
        connection = await asyncpg.connect(url, timeout=timeout, **options)
    _end_when_silent(connection._transport.get_extra_info("socket"))  # asyncpg has no setting for keepalives.
    return connection


@contextmanager
def explaining_failure(url: str) -> Iterator[None]:
    """For a command's first connection."""
    try:
        for name, path in parse_qsl(urlsplit(url).query):
            if name in _FILES and not Path(path).is_file():
                raise SetupError(f"RISITI_DATABASE_URL gives {path} as {name}, and there is no such file.")
        yield
    except ValueError:  # Its text could quote the password.
        raise SetupError("RISITI_DATABASE_URL must look like postgresql://user:password@host/database.") from None
    except _FAULTS as error:
        raise SetupError(f"Cannot connect to PostgreSQL: {_why(error)}") from None


async def out_of_reach(url: str) -> dict[str, str]:
    """Of a URL's several hosts, those that could not take over just now, and why."""

    async def trouble(its_url: str) -> str | None:
        try:
            connection = await asyncpg.connect(its_url, target_session_attrs="any", timeout=_ONE_OF_SEVERAL_SECONDS)
        except _FAULTS as error:
            return _why(error)
        await connection.close()
        return None

    urls = _by_host(url)
    troubles = await asyncio.gather(*map(trouble, urls.values())) if len(urls) > 1 else [None]
    return {host: why for host, why in zip(urls, troubles, strict=True) if why}


def _by_host(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    account, at, hosts = parts.netloc.rpartition("@")
    return {host: parts._replace(netloc=account + at + host).geturl() for host in hosts.split(",")}


async def _primary_among(urls: dict[str, str], **options: Any) -> Any:
    troubles = {}

    async def attempt(host: str) -> Any:
        try:
            return await asyncpg.connect(urls[host], target_session_attrs="read-write", **options)
        except _FAULTS as error:
            troubles[host] = _why(error)
            return None

    tries, primary = [asyncio.create_task(attempt(host)) for host in urls], None
    try:
        for ended in asyncio.as_completed(tries):
            if primary := await ended:
                return primary
        raise ConnectionError("; ".join(f"{host}: {troubles[host]}" for host in urls))
    finally:
        for each in tries:
            is_over = not each.cancel() and not each.cancelled() and not each.exception()
            if is_over and each.result() not in (None, primary):
                each.result().terminate()


def _why(error: Exception) -> str:
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return "it is a standby, or takes no writes for another reason"
    return str(error).partition("\n")[0] or "it does not answer"


def _end_when_silent(sock: socket.socket) -> None:
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):  # macOS lacks two of them.
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
