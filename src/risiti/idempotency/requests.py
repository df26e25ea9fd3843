"""A request's body, read ahead of the app, and the fingerprint by which a repeat is recognised."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.requests import HTTPConnection

from risiti.errors import TooLarge
from risiti.idempotency.keys import fingerprint
from risiti.idempotency.leases import slot_of

_LARGEST_JSON_BYTES = 1 << 20  # Anything larger is an upload, and is compared byte for byte.
_BOUNDARY = re.compile(r'multipart/.*\bboundary="?([^";]+)', re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Hashing:
    """How a request is hashed. Whoever reads the store could guess a short secret back from a plain hash."""

    salted: bool = False
    """Mixes in the key, which is not stored. The secret still counts when a repeat is compared."""
    only: Collection[str] | None = None
    """Hashes these fields of a JSON body and nothing else, so that the secret is safe even if the key is guessed."""


class Body:
    """It stays in the pieces that it came in, so that an upload is not copied."""

    def __init__(self, max_bytes: int) -> None:
        self.pieces: deque[bytes] = deque()
        self.size = 0
        self._max_bytes = max_bytes
        self._exact = hashlib.sha256()

    def expect(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLarge(f"With an Idempotency-Key, the body may hold {self._max_bytes} bytes at most.")

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self.expect(self.size)
        self._exact.update(piece)
        self.pieces.append(piece)

    def fingerprint(self, request: HTTPConnection, key: str, hashing: Hashing) -> str:
        if hashing.only is None:
            plain = self._of_all(request.headers.get("content-type", "")) + _of_query(request)
        else:
            plain = self._of_fields(hashing.only)
        return slot_of(key, plain) if hashing.salted else plain

    def _of_all(self, content_type: str) -> str:
        if boundary := _BOUNDARY.match(content_type):
            # The boundary is left out, since a client makes a new one for each try.
            unbounded = b"".join(self.pieces).replace(b"--" + boundary[1].encode("latin-1"), b"--")
            return hashlib.sha256(unbounded).hexdigest()
        return fingerprint(b"".join(self.pieces)) if self.size <= _LARGEST_JSON_BYTES else self._exact.hexdigest()

    def _of_fields(self, names: Collection[str]) -> str:
        try:
            fields = dict(json.loads(b"".join(self.pieces)))
        except (ValueError, TypeError, RecursionError):  # The app refuses it.
            fields = {}
        return fingerprint(json.dumps({name: fields.get(name) for name in names}).encode())


def _of_query(request: HTTPConnection) -> str:
    """Ignores the order of names, but not the order of one name's values."""
    if not (query := request.scope.get("query_string")):
        return ""
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    return hashlib.sha256(ascii(sorted(pairs, key=lambda pair: pair[0])).encode()).hexdigest()
