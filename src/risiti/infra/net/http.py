"""HTTP calls out. A failure says the one thing that matters: whether the request may have left."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self

import aiohttp

from risiti import __version__
from risiti.infra.net import guard
from risiti.infra.net.troubles import why
from risiti.infra.settings import IpRange

_MAX_REPLY_BYTES = 16 << 20  # A page of a listing is a few megabytes at most.
# Below the five seconds after which many servers hang up: a POST into a closing socket has an unknown outcome.
_KEEP_ALIVE_SECONDS = 4


class NotSent(Exception):
    """No connection was made, so the other side saw nothing."""


class NoAnswer(Exception):
    """The request may have been acted on."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Client:
    """Reaches public addresses and one set of allowed ranges. Follows no redirect and keeps no cookie."""

    def __init__(self, allowed: tuple[IpRange, ...], timeout_seconds: float) -> None:
        def guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
            family, kind, protocol, _, address = target
            guard.check(str(address[0]), allowed)
            return socket.socket(family, kind, protocol)

        self._timeout_seconds = timeout_seconds
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, socket_factory=guarded_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"risiti/{__version__}"},
            timeout=aiohttp.ClientTimeout(connect=timeout_seconds / 2),
        )

    async def request(self, method: str, url: str, *, keep_bytes: int | None = None, **options: Any) -> Reply:
        """`options` are aiohttp's: `headers`, `params`, `json`, `data`. `keep_bytes` cuts a long reply short."""
        try:
            async with (
                asyncio.timeout(self._timeout_seconds),
                self._session.request(method, url, allow_redirects=False, **options) as response,
            ):
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if keep_bytes is not None and len(body) > keep_bytes:
                        break
                    if len(body) > _MAX_REPLY_BYTES:
                        raise NoAnswer("the reply is too large")
                return Reply(response.status, response.headers, bytes(body[:keep_bytes]))
        # The messages below leave the URL out, since its path or query can hold a secret.
        except aiohttp.ClientConnectorError as error:
            raise NotSent(f"cannot connect to {error.host}: {why(error.os_error)}") from None
        except aiohttp.ConnectionTimeoutError:
            raise NotSent("connecting timed out") from None
        except aiohttp.InvalidURL:
            raise NotSent("the URL is not valid") from None
        except TimeoutError:
            raise NoAnswer(f"no answer within {self._timeout_seconds:g} s") from None
        except (aiohttp.ClientError, OSError):
            raise NoAnswer("the connection broke") from None

    async def close(self) -> None:
        await self._session.close()


class Clients:
    """One client per set of allowed ranges, so that no tenant reuses a socket that only another may open."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._clients: dict[tuple[IpRange, ...], Client] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, timeout_seconds: float) -> AsyncIterator[Self]:
        clients = cls(timeout_seconds)
        try:
            yield clients
        finally:
            for client in clients._clients.values():
                await client.close()

    def reaching(self, allowed: tuple[IpRange, ...]) -> Client:
        if allowed not in self._clients:
            self._clients[allowed] = Client(allowed, self._timeout_seconds)
        return self._clients[allowed]
