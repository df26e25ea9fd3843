"""A client for RouterOS's binary API, which versions 6 and 7 share, over TLS with a pinned certificate."""

import asyncio
import hashlib
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from risiti.common.text import storable
from risiti.features.access.health import Unreachable
from risiti.infra.net import guard
from risiti.infra.net.troubles import why
from risiti.infra.settings import IpRange

_SECONDS = 10.0  # To connect, and for each command.
_LISTING_SECONDS = 60.0  # A small router takes its time over thousands of secrets.
_LARGEST_REPLY = 16 * 2**20  # Room for 100,000 secrets. A tenant's router must not be able to fill our memory.
# For each size of a word's length: the first length that it cannot hold, and the bits that mark it.
_LENGTHS = ((1, 0x80, 0), (2, 0x4000, 0x8000), (3, 0x200000, 0xC00000), (4, 0x10000000, 0xE0000000))

Record = dict[str, str]


@dataclass(frozen=True, slots=True)
class Target:
    host: str
    port: int
    allowed: Sequence[IpRange]


@dataclass(frozen=True, slots=True)
class Account:
    fingerprint: str
    """The SHA-256 of the only certificate to which the password may be sent."""
    user: str
    password: str = field(repr=False)


class Trap(Exception):
    """The router understood a command and refused it."""


class _NotRouterOs(Exception):
    pass


def sentence(words: Sequence[str]) -> bytes:
    encoded = b""
    for word in (each.encode(errors="surrogateescape") for each in (*words, "")):
        size, mark = next((size, mark) for size, limit, mark in _LENGTHS if len(word) < limit)
        encoded += (len(word) | mark).to_bytes(size) + word
    return encoded


class Connection:
    """Runs one command at a time. Each value travels as a word of its own, so none can become a command."""

    def __init__(self, target: Target, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._target, self._reader, self._writer = target, reader, writer
        self._room = _LARGEST_REPLY

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self._writer.get_extra_info("ssl_object").getpeercert(binary_form=True)).hexdigest()

    async def find(self, menu: str, fields: str, where: Mapping[str, str] | None = None) -> list[Record]:
        """Only `fields` are asked for, so that no subscriber's password is ever read."""
        queries = [f"?{name}={value}" for name, value in (where or {}).items()]
        words = [f"{menu}/print", f"=.proplist={fields}", *queries]
        records, _ = await self._exchange(words, _SECONDS if where else _LISTING_SECONDS)
        return records

    async def run(self, command: str, arguments: Mapping[str, str]) -> Record:
        _, done = await self._exchange([command, *(f"={name}={value}" for name, value in arguments.items())], _SECONDS)
        return done

    async def _exchange(self, words: Sequence[str], seconds: float) -> tuple[list[Record], Record]:
        records, traps, self._room = [], [], _LARGEST_REPLY
        with _as_unreachable(self._target):
            async with asyncio.timeout(seconds):
                self._writer.write(sentence(words))
                while (reply := await self._reply())[0] != "!done":  # It follows a trap too.
                    match reply:
                        case "!re", record:
                            records.append(record)
                        case "!trap", trap:
                            traps.append(trap.get("message", "it gave no reason"))
                        case "!fatal", _:
                            raise EOFError
                        case "!empty" | "", _:
                            pass
                        case _:
                            raise _NotRouterOs
        if traps:
            raise Trap(storable(traps[0], 200))
        return records, reply[1]

    async def _reply(self) -> tuple[str, Record]:
        kind, record = await self._word(), {}
        while kind and (word := await self._word()):
            if word.startswith("="):
                name, _, value = word[1:].partition("=")
                record[name] = value
        return kind, record

    async def _word(self) -> str:
        first = await self._reader.readexactly(1)
        for size, limit, mark in _LENGTHS:
            if first[0] << 8 * (size - 1) < mark + limit:
                length = int.from_bytes(first + await self._reader.readexactly(size - 1)) - mark
                self._room -= size + length
                if self._room >= 0:
                    # RouterOS stores bytes in no particular encoding. This way they go back to it unchanged.
                    return (await self._reader.readexactly(length)).decode(errors="surrogateescape")
                break
        raise _NotRouterOs


async def fingerprint_at(target: Target) -> str:
    """Of the certificate that is shown there. Nothing is sent."""
    async with _opened(target) as connection:
        return connection.fingerprint


@asynccontextmanager
async def connect(target: Target, account: Account) -> AsyncIterator[Connection]:
    async with _opened(target) as connection:
        if connection.fingerprint != account.fingerprint:
            raise Unreachable(
                f"{_the_router(target)} shows another certificate than the one that was confirmed, so the password "
                "was not sent. If you replaced the certificate, confirm the new one."
            )
        try:
            done = await connection.run("/login", {"name": account.user, "password": account.password})
        except Trap as trap:
            raise Unreachable(f"{_the_router(target)} does not let {account.user} in: {trap}.") from None
        if "ret" in done:  # A challenge, which is how the login went before.
            raise Unreachable(f"{_the_router(target)} runs a RouterOS older than 6.43. Upgrade it.")
        yield connection


@asynccontextmanager
async def _opened(target: Target) -> AsyncIterator[Connection]:
    # A router signs its own certificate, so the fingerprint takes the place of authorities, names and dates.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # Python's own list leaves out AES-CBC with SHA-1 and RSA key exchange, which an old router may need.
    context.set_ciphers("HIGH:!aNULL:!PSK:!SRP:@SECLEVEL=2")
    with _as_unreachable(target):
        async with asyncio.timeout(_SECONDS):
            address = await guard.resolve(target.host, target.allowed)
            reader, writer = await asyncio.open_connection(address, target.port, ssl=context)
    try:
        yield Connection(target, reader, writer)
    finally:
        writer.transport.abort()  # A polite close would wait for a router that may have gone silent.


@contextmanager
def _as_unreachable(target: Target) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        advice = "The port must be that of `api-ssl`, and that service needs a certificate."
        raise Unreachable(f"{_the_router(target)} did not agree on encryption. {advice}") from None
    except (EOFError, ConnectionResetError):
        advice = "Check that the port is that of `api-ssl`, and that the service admits Risiti's address."
        raise Unreachable(f"{_the_router(target)} closed the connection. {advice}") from None
    except _NotRouterOs:
        raise Unreachable(f"{_the_router(target)} does not answer as RouterOS's API does.") from None
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"{_the_router(target)} cannot be reached: {why(error).rstrip('.')}.") from None


def _the_router(target: Target) -> str:
    return f"The router at {target.host}:{target.port}"
