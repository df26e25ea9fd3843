"""One request to one router, over UDP."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from risiti.features.access.health import Unreachable
from risiti.features.access.radius import packets
from risiti.features.access.radius.packets import Reply, Request
from risiti.infra.net import guard
from risiti.infra.net.troubles import why
from risiti.infra.settings import IpRange

_WAITS_SECONDS = (1.0, 2.0, 3.0)  # After each copy. The outbox's back-off takes over from there.


@dataclass(frozen=True, slots=True)
class Target:
    host: str
    port: int
    secret: bytes = field(repr=False)
    allowed: Sequence[IpRange]


class _Exchange(asyncio.DatagramProtocol):
    def __init__(self, request: bytes, secret: bytes) -> None:
        self._request, self._secret = request, secret
        self.reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()

    def datagram_received(self, data: bytes, addr: Any) -> None:
        if not self.reply.done() and (reply := packets.reply_to(self._request, data, self._secret)):
            self.reply.set_result(reply)


async def send(
    target: Target,
    code: Request,
    attributes: Sequence[bytes],
    before_each_copy: Callable[[], Awaitable[None]] | None = None,
) -> Reply:
    """Every copy has the same bytes and source port, by which the router knows it for a repeat."""
    request = packets.signed(code, secrets.randbelow(256), attributes, target.secret)
    try:
        address = await guard.resolve(target.host, target.allowed)
        transport, exchange = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: _Exchange(request, target.secret), remote_addr=(address, target.port)
        )
    except OSError as error:
        raise Unreachable(f"Cannot send to {target.host}: {why(error)}.") from None
    try:
        for seconds in _WAITS_SECONDS:
            if before_each_copy:
                await before_each_copy()
            transport.sendto(request)
            with suppress(TimeoutError):
                return await asyncio.wait_for(asyncio.shield(exchange.reply), seconds)
    finally:
        transport.close()
    raise Unreachable(
        f"No answer from {target.host} on UDP port {target.port}. A wrong secret or port, a firewall, "
        "and `/radius incoming` being off all look like this."
    )
