"""Reading a request ahead of the app, to take its fingerprint."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Collection
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import Message, Receive

from risiti.errors import TooLarge
from risiti.idempotency.keys import fingerprint

_LARGEST_JSON_BYTES = 1 << 20  # Anything larger is an upload, and is compared byte for byte.
_BOUNDARY = re.compile(r'multipart/.*\bboundary="?([^";]+)', re.IGNORECASE)


async def read(
    request: HTTPConnection, receive: Receive, max_bytes: int, only: Collection[str] | None = None
) -> tuple[deque[Message], str]:
    """The body in the pieces that it came in, and the fingerprint of body and query, or of `only` these fields."""
    messages: deque[Message] = deque()
    exact, size = hashlib.sha256(), 0
    while not messages or messages[-1].get("more_body"):
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        piece = message.get("body", b"")
        if (size := size + len(piece)) > max_bytes:
            raise TooLarge(f"With an Idempotency-Key, the body may hold {max_bytes} bytes at most.")
        exact.update(piece)
        messages.append(message)

    if only is not None:
        return messages, _of_fields(_joined(messages), only)
    if boundary := _BOUNDARY.match(request.headers.get("content-type", "")):
        # The boundary is left out, since a client makes a new one for each try.
        of_body = hashlib.sha256(_joined(messages).replace(b"--" + boundary[1].encode("latin-1"), b"--")).hexdigest()
    elif size <= _LARGEST_JSON_BYTES:
        of_body = fingerprint(_joined(messages))
    else:
        of_body = exact.hexdigest()
    return messages, of_body + _of_query(request.scope.get("query_string", b""))


def _joined(messages: deque[Message]) -> bytes:
    return b"".join(message.get("body", b"") for message in messages)


def _of_fields(body: bytes, names: Collection[str]) -> str:
    try:
        fields = dict(json.loads(body))
    except (ValueError, TypeError, RecursionError):  # The app refuses it.
        fields = {}
    return fingerprint(json.dumps({name: fields.get(name) for name in names}).encode())


def _of_query(query: bytes) -> str:
    """Ignores the order of names, but not the order of one name's values."""
    if not query:
        return ""
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    return hashlib.sha256(ascii(sorted(pairs, key=lambda pair: pair[0])).encode()).hexdigest()
