"""RFC 5176 on the wire: signing a CoA or Disconnect request, and checking its reply.

The codec is our own because Risiti sends only these two requests, and must check before each retransmission that the
request is still wanted, so that a cut-off never follows a payment. The asyncio client of pyrad 2.6.0 retransmits from a
background task, with no hook for that check. Using only its packet classes would add two packages (it needs netaddr) to
replace this one short file, which the tests check against real FreeRADIUS.
"""

import hashlib
import hmac
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv4Address

_HEADER = struct.Struct("!BBH16s")
_ZEROS = bytes(16)
_MIKROTIK = 14988
_MIKROTIK_RATE_LIMIT = 8


class Request(IntEnum):
    """Each code is followed by that of its ACK, then that of its NAK."""

    DISCONNECT = 40
    COA = 43


class Attribute(IntEnum):
    USER_NAME = 1
    FRAMED_IP_ADDRESS = 8
    VENDOR_SPECIFIC = 26
    SESSION_TIMEOUT = 27
    ACCT_SESSION_ID = 44
    MESSAGE_AUTHENTICATOR = 80
    ERROR_CAUSE = 101


@dataclass(frozen=True, slots=True)
class Reply:
    acknowledged: bool
    error_cause: int | None


def attribute(type: int, value: str | bytes | int | IPv4Address) -> bytes:
    """The length goes with the value, so nothing in a value can start another attribute."""
    if isinstance(value, str):
        value = value.encode()
    elif not isinstance(value, bytes):
        value = int(value).to_bytes(4)
    return bytes([type, len(value) + 2]) + value


def rate_limit(value: str) -> bytes:
    return attribute(Attribute.VENDOR_SPECIFIC, _MIKROTIK.to_bytes(4) + attribute(_MIKROTIK_RATE_LIMIT, value))


def signed(code: Request, identifier: int, attributes: Sequence[bytes], secret: bytes) -> bytes:
    def body(signature: bytes) -> bytes:
        return b"".join([attribute(Attribute.MESSAGE_AUTHENTICATOR, signature), *attributes])

    head = _HEADER.pack(code, identifier, _HEADER.size + len(body(_ZEROS)), _ZEROS)
    filled = body(hmac.digest(secret, head + body(_ZEROS), "md5"))
    return head[:4] + hashlib.md5(head + filled + secret).digest() + filled


def reply_to(request: bytes, datagram: bytes, secret: bytes) -> Reply | None:
    """None for anything but the router's own answer to this very request."""
    if len(datagram) < _HEADER.size:
        return None
    code, identifier, length, authenticator = _HEADER.unpack_from(datagram)
    if code - request[0] not in (1, 2) or identifier != request[1] or not _HEADER.size <= length <= len(datagram):
        return None
    as_signed = datagram[:4] + request[4 : _HEADER.size] + datagram[_HEADER.size : length]
    if not hmac.compare_digest(authenticator, hashlib.md5(as_signed + secret).digest()):
        return None
    error_cause = None
    for type, start, end in _spans(as_signed):
        if not start <= end <= length:
            return None
        if type == Attribute.ERROR_CAUSE:
            error_cause = int.from_bytes(as_signed[start:end])
        # It is checked and not demanded, since FreeRADIUS for one sends none.
        elif type == Attribute.MESSAGE_AUTHENTICATOR:
            expected = hmac.digest(secret, as_signed[:start] + _ZEROS + as_signed[end:], "md5")
            if not hmac.compare_digest(as_signed[start:end], expected):
                return None
    return Reply(code == request[0] + 1, error_cause)


def _spans(packet: bytes) -> Iterator[tuple[int, int, int]]:
    """Each attribute's type, and where it says that its value starts and ends."""
    at = _HEADER.size
    while at < len(packet):
        end = at + int.from_bytes(packet[at + 1 : at + 2])
        yield packet[at], at + 2, end
        at = end
