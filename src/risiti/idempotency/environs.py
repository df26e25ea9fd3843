"""Reading a WSGI request, and handing it to the app as if it were unread."""

import io
import re
from collections import deque
from typing import Any
from wsgiref.types import WSGIEnvironment

from starlette.requests import HTTPConnection

from risiti.errors import Refusal
from risiti.idempotency.requests import Body
from risiti.idempotency.runs import Idempotency

_PIECE_BYTES = 1 << 16


class LengthRequired(Refusal):
    status = 411


def request_of(environ: WSGIEnvironment) -> HTTPConnection:
    """The request as an ASGI server would give it, so that options and stored keys are the same for both."""
    headers = [
        (name.removeprefix("HTTP_").replace("_", "-").lower().encode("latin-1"), value.encode("latin-1"))
        for name, joined in environ.items()
        if name.startswith("HTTP_") or (name in ("CONTENT_TYPE", "CONTENT_LENGTH") and joined)
        # A server joins repeated headers with commas, so only a key in quotes may hold one.
        for value in (joined.split(",") if name == "HTTP_IDEMPOTENCY_KEY" and joined[:1] != '"' else [joined])
    ]
    path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    return HTTPConnection(
        {
            "type": "http",
            "method": environ["REQUEST_METHOD"].upper(),
            "scheme": environ["wsgi.url_scheme"],
            "path": path.encode("latin-1").decode(errors="replace"),
            "query_string": environ.get("QUERY_STRING", "").encode("latin-1"),
            "headers": headers,
            "client": (environ["REMOTE_ADDR"], 0) if environ.get("REMOTE_ADDR") else None,
            "environ": environ,
        }
    )


def read(environ: WSGIEnvironment, max_bytes: int) -> Body:
    """A request that did not arrive whole is refused, and so does not use up its key."""
    body, length = Body(max_bytes), _length(environ)
    body.expect(length or 0)
    cut_short = Refusal("The body did not arrive whole. Send the request again.")
    try:
        # To read past the length would wait for the client's next request.
        while wanted := _PIECE_BYTES if length is None else min(_PIECE_BYTES, length - body.size):
            if not (piece := environ["wsgi.input"].read(wanted)):
                break
            body.add(piece)
    except OSError:
        raise cut_short from None
    if body.size < (length or 0):
        raise cut_short
    return body


def _length(environ: WSGIEnvironment) -> int | None:
    """None if the body ends where the server's stream does."""
    stated, is_chunked = environ.get("CONTENT_LENGTH", "").strip(), "HTTP_TRANSFER_ENCODING" in environ
    if environ.get("wsgi.input_terminated") and (is_chunked or not stated):
        return None
    if is_chunked and not stated:  # Were it taken for empty, any two such requests would be the same.
        raise LengthRequired("This server cannot read a chunked body. Send a Content-Length.")
    if not re.fullmatch("[0-9]{0,18}", stated):
        raise Refusal("Content-Length must be a number of bytes.")
    return int(stated or 0)


def for_app(environ: WSGIEnvironment, body: Body, idempotency: Idempotency) -> WSGIEnvironment:
    # The body is no longer in chunks, and a reply that the server sends straight from a file cannot be kept.
    kept = {name: it for name, it in environ.items() if name not in ("HTTP_TRANSFER_ENCODING", "wsgi.file_wrapper")}
    unread = io.BufferedReader(_Unread(body.pieces))
    return kept | {"wsgi.input": unread, "CONTENT_LENGTH": str(body.size), "risiti.idempotency": idempotency}


class _Unread(io.RawIOBase):
    def __init__(self, pieces: deque[bytes]) -> None:
        self._pieces = pieces
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._piece.readinto(buffer)) and self._pieces:
            self._piece = io.BytesIO(self._pieces.popleft())
        return size
