"""A router with sessions, which takes CoA and Disconnect requests (RFC 5176) on loopback UDP."""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Any

from risiti.testing.sandbox.radius_tables import RadiusTables

_KINDS = {40: "disconnect", 43: "coa"}
_NAMES = {1: "User-Name", 8: "Framed-IP-Address", 27: "Session-Timeout", 44: "Acct-Session-Id"}
_SELECTORS = {"User-Name", "Framed-IP-Address", "Acct-Session-Id"}
_CHANGEABLE = {"coa": {"Mikrotik-Rate-Limit", "Session-Timeout"}, "disconnect": set[str]()}
_RATE_LIMIT = bytes.fromhex("00003a8c08")
_UNSUPPORTED_ATTRIBUTE, _MISSING_ATTRIBUTE, _NO_SUCH_SESSION = 401, 402, 503

Session = dict[str, str]
"""Its attributes, by name."""


@dataclass(frozen=True, slots=True)
class Handled:
    kind: str
    attributes: dict[str, str]
    error_cause: int | None


class Router(asyncio.DatagramProtocol):
    def __init__(self, tables: RadiusTables, nas_address: str) -> None:
        self.tables, self.nas_address = tables, nas_address
        self.secret = secrets.token_hex(12)
        self.port = 0
        self.sessions: list[Session] = []
        self.datagrams: list[tuple[Any, bytes]] = []
        self.handled: list[Handled] = []
        self.silent = False
        self.replies_to_lose = 0
        self.refuses: dict[str, int] = {}
        """The Error-Cause with which to NAK a kind of request."""
        self._inbox: asyncio.Queue[tuple[Any, bytes]] = asyncio.Queue()
        self._replies: dict[tuple[Any, bytes], bytes] = {}

    @property
    def form(self) -> dict[str, Any]:
        """What `POST /v1/routers` needs to know."""
        return {"address": "127.0.0.1", "port": self.port, "secret": self.secret, "nas_address": self.nas_address}

    async def connect(self, login: str) -> Session:
        """Opens a session without asking whether the login may, and accounts for it."""
        address = str(IPv4Address("100.64.0.2") + secrets.randbelow(60_000))
        session = {"User-Name": login, "Acct-Session-Id": secrets.token_hex(4), "Framed-IP-Address": address}
        self.sessions.append(session)
        await self.tables.start_session(self.nas_address, session["Acct-Session-Id"], login, address)
        return session

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self.datagrams.append((addr, data))
        if not self.silent:
            self._inbox.put_nowait((addr, data))

    async def serve(self, transport: asyncio.DatagramTransport) -> None:
        while True:
            source, packet = copy = await self._inbox.get()
            if (attributes := self._read(packet)) is None:
                continue
            if copy not in self._replies:
                kind = _KINDS[packet[0]]
                error_cause = await self._apply(kind, attributes)
                self.handled.append(Handled(kind, attributes, error_cause))
                self._replies[copy] = self._reply(packet, error_cause)
            if self.replies_to_lose:
                self.replies_to_lose -= 1
            else:
                transport.sendto(self._replies[copy], source)

    def _read(self, packet: bytes) -> dict[str, str] | None:
        """None unless both authenticators are right: a wrong secret gets silence."""
        blank = bytearray(packet[:4] + bytes(16) + packet[20 : int.from_bytes(packet[2:4])])
        if hashlib.md5(blank + self.secret.encode()).digest() != packet[4:20] or packet[0] not in _KINDS:
            return None
        attributes, signature, at = {}, None, 20
        while at + 1 < len(blank) and (size := blank[at + 1]) >= 2:
            number, value = blank[at], bytes(blank[at + 2 : at + size])
            if number == 80:
                signature, blank[at + 2 : at + size] = value, bytes(size - 2)
            elif number == 26 and value.startswith(_RATE_LIMIT):
                attributes["Mikrotik-Rate-Limit"] = value[6:].decode()
            elif number in (8, 27):
                attributes[_NAMES[number]] = str(IPv4Address(value) if number == 8 else int.from_bytes(value))
            else:
                attributes[_NAMES.get(number, str(number))] = value.decode(errors="replace")
            at += size
        return attributes if signature == hmac.digest(self.secret.encode(), blank, "md5") else None

    async def _apply(self, kind: str, attributes: dict[str, str]) -> int | None:
        if kind in self.refuses:
            return self.refuses[kind]
        if attributes.keys() - _SELECTORS - _CHANGEABLE[kind]:
            return _UNSUPPORTED_ATTRIBUTE
        if not (selectors := attributes.keys() & _SELECTORS):
            return _MISSING_ATTRIBUTE
        hit = [each for each in self.sessions if all(each[name] == attributes[name] for name in selectors)]
        for session in hit:
            if kind == "coa":
                session.update(attributes)
            else:
                self.sessions.remove(session)
                await self.tables.stop_session(self.nas_address, session["Acct-Session-Id"])
        return None if hit else _NO_SUCH_SESSION

    def _reply(self, request: bytes, error_cause: int | None) -> bytes:
        secret, cause = self.secret.encode(), b"\x65\x06" + error_cause.to_bytes(4) if error_cause else b""
        head = bytes([request[0] + (2 if error_cause else 1), request[1]]) + (38 + len(cause)).to_bytes(2)
        signature = hmac.digest(secret, head + request[4:20] + b"\x50\x12" + bytes(16) + cause, "md5")
        body = b"\x50\x12" + signature + cause
        return head + hashlib.md5(head + request[4:20] + body + secret).digest() + body


@asynccontextmanager
async def open_router(tables: RadiusTables, nas_address: str = "192.0.2.1") -> AsyncIterator[Router]:
    transport, router = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: Router(tables, nas_address), local_addr=("127.0.0.1", 0)
    )
    router.port = transport.get_extra_info("sockname")[1]
    serving = asyncio.create_task(router.serve(transport))
    try:
        yield router
    finally:
        serving.cancel()
        transport.close()
