"""Uvicorn's HTTP, with the limits that it lacks: on the size of a request's head, and on how slowly it may come."""

import asyncio
from http import HTTPStatus
from typing import Literal

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from risiti.api.problems import problem
from risiti.errors import Code

MAX_HEAD_BYTES = 64 << 10  # Twice what nginx passes on by default.
PATIENCE_SECONDS = 20  # For the whole head, and then for each step of the body.
BODY_STEP_BYTES = 16 << 10  # In that time, less than the slowest mobile link carries.
_LINGER_SECONDS = 2


class LimitedProtocol(HttpToolsProtocol):
    """Each connection has one timer that counts the seconds of waiting, so that a request needs none of its own."""

    _part: Literal["head", "body"] | None = None
    """What is arriving. None between requests."""
    _head_bytes = 0
    """Bytes since the last head or piece of a body ended, so that a chunked body's trailers are limited too."""
    _step_bytes = 0
    _waited_seconds = 0
    _is_refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(1, self._count_a_second)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # The parser keeps a header until it ends, so it is never given more than the limit leaves room for.
        while data and not self._is_refused and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= MAX_HEAD_BYTES:
                detail = f"The URL and the headers may hold {MAX_HEAD_BYTES >> 10} KiB in all."
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "headers-too-large", detail)

    def on_message_begin(self) -> None:
        self._part, self._waited_seconds = "head", 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._part, self._waited_seconds, self._head_bytes, self._step_bytes = "body", 0, 0, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._step_bytes += len(body)
        # The rest of a body that has already been answered earns no more time.
        if self._step_bytes >= BODY_STEP_BYTES and not self.cycle.response_complete:
            self._waited_seconds = self._step_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._part, self._waited_seconds, self._head_bytes = None, 0, 0
        super().on_message_complete()

    def _count_a_second(self) -> None:
        """Counted and not read from a clock, so that a pause of this process is not held against the client."""
        self._timer = self.loop.call_later(1, self._count_a_second)
        self._waited_seconds = 0 if self._client_is_waiting_for_us() else self._waited_seconds + 1
        if self._part is None:
            if self._waited_seconds > (self.timeout_keep_alive if self.cycle else PATIENCE_SECONDS):
                self.transport.close()
        elif self._waited_seconds > PATIENCE_SECONDS:
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, "request-timeout", "The request came too slowly. Send it again.")

    def _client_is_waiting_for_us(self) -> bool:
        if self.cycle is None or self.cycle.response_complete:
            return False
        return self._part != "body" or self.flow.read_paused or self.cycle.waiting_for_100_continue

    def _refuse(self, status: HTTPStatus, code: Code, detail: str) -> None:
        cycle, self._is_refused = self.cycle, True
        # An answer must not follow this request's own, nor overtake that of the request before it.
        if not cycle.response_started if self._part == "body" else cycle is None or cycle.response_complete:
            reply = problem(status, code, detail, {"Connection": "close"})
            headers = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
            self.transport.write(b"HTTP/1.1 %d %s\r\n%s\r\n%s" % (status, status.phrase.encode(), headers, reply.body))
        if cycle:
            cycle.disconnected = True
            cycle.message_event.set()
        # Closing on unread input resets the connection, and the client would never see the answer.
        self.transport.write_eof()
        self._timer.cancel()
        self._timer = self.loop.call_later(_LINGER_SECONDS, self.transport.abort)
