"""The middleware for WSGI apps.

The app, and every function that is given as an option, runs on the server's thread. Only the store is used from
another: each process has one event loop in the background, which also renews a lease while the app is busy.
"""

import asyncio
import http.client
import selectors
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, TypeVar
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from risiti.errors import Refusal
from risiti.idempotency import environs
from risiti.idempotency.middleware import Middleware
from risiti.idempotency.processes import PerProcess
from risiti.idempotency.replies import Reply
from risiti.idempotency.requests import Body
from risiti.idempotency.runs import Run

T = TypeVar("T")


def _start_loop() -> asyncio.AbstractEventLoop:
    # Not epoll, whose list of sockets a forked child would share, and would empty as it exits.
    loop = asyncio.SelectorEventLoop(selectors.PollSelector())
    threading.Thread(target=loop.run_forever, name="risiti-idempotency", daemon=True).start()
    return loop


_LOOP = PerProcess(_start_loop)


def in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _LOOP.get())


class WSGIIdempotencyMiddleware(Middleware[WSGIApplication]):
    """Runs a request with an `Idempotency-Key` once, and gives its repeats the same reply.

    app.wsgi_app = WSGIIdempotencyMiddleware(app.wsgi_app, store=PostgresStore(url), caller=account_id_of)
    """

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        answer: WSGIApplication | Reply = self._app
        if environ["REQUEST_METHOD"].upper() in self._methods:
            try:
                answer = self._decide(environ)
            except Refusal as refusal:
                answer = self._refuse(refusal)
        if not isinstance(answer, Reply):
            return answer(environ, start_response)
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in answer.headers]
        start_response(f"{answer.status} {http.client.responses.get(answer.status, 'Unknown')}", headers)
        return [answer.body]

    def close(self) -> None:
        """Closes this process's connections to the store."""
        in_background(self._leases.store.close()).result()

    def _decide(self, environ: WSGIEnvironment) -> WSGIApplication | Reply:
        request = environs.request_of(environ)
        if not (key := self._key_of(request)):
            return self._app
        slot = self._slot_of(request, self._caller(request), key)
        body = environs.read(environ, self._max_body_bytes)
        claiming = in_background(self._claim(key, slot, self._fingerprint_of(request, key, body)))
        try:
            found = claiming.result()
        except (
            BaseException
        ):  # A signal can end the wait. A lease that is granted after that would be renewed for ever.
            claiming.add_done_callback(_give_back)
            raise
        return partial(self._run, found, body) if isinstance(found, Run) else self._replay(request, slot, found)

    def _run(self, run: Run, body: Body, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        exchange = _Exchange(run, start_response)
        try:
            exchange.gather(self._app(environs.for_app(environ, body, run.idempotency), exchange.start_response))
        except BaseException as error:
            exchange.fail(error)
            raise
        return exchange


def _give_back(claiming: Future[Run | bytes]) -> None:
    if not claiming.exception() and isinstance(run := claiming.result(), Run):
        in_background(run.unanswered(None))


class _Exchange:
    """Stands between the app and the server, so that the reply is stored before the client sees it."""

    def __init__(self, run: Run, start_response: StartResponse) -> None:
        self._run = run
        self._start_response = start_response
        self._write: Callable[[bytes], object] | None = None  # The server's, once the reply has been passed on.
        self._start: tuple[str, list[tuple[str, str]]] | None = None
        self._held = bytearray()
        self._result: Iterable[bytes] = ()
        self._unsent: Iterator[bytes] = iter(())

    def start_response(
        self, status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Callable[[bytes], object]:
        if exc_info and (self._held or self._write):  # As with any server, it is too late for another status.
            raise exc_info[1].with_traceback(exc_info[2])
        self._start = status, headers
        return self.write

    def write(self, piece: bytes) -> None:
        if self._write:
            self._write(piece)
        elif not self._hold(piece):
            self.write(self._pass_on())

    def gather(self, result: Iterable[bytes]) -> None:
        """Takes pieces from the app until its reply is whole, or too large to keep."""
        self._result = result
        rest = iter(result)
        while not self._write:
            if (piece := next(rest, None)) is None:
                self._unsent = iter([self._pass_on()])
                return
            if self._write:  # The app called `write` while it made this piece.
                rest = chain([piece], rest)
            elif not self._hold(piece):
                rest = chain([self._pass_on()], rest)
        self._unsent = rest

    def fail(self, error: BaseException) -> None:
        with closing(self):  # The server gets no result to close.
            if not self._write:
                in_background(self._run.unanswered(error)).result()

    def __iter__(self) -> Iterator[bytes]:
        return self._unsent

    def close(self) -> None:
        """The server calls this after it has sent the reply. Frameworks then clean up, and run work that can wait."""
        if close := getattr(self._result, "close", None):
            close()

    def _hold(self, piece: bytes) -> bool:
        """Whether the reply is still small enough to keep."""
        self._held += piece
        return len(self._held) <= self._run.max_reply_bytes

    def _pass_on(self) -> bytes:
        """Stores the reply and gives the server its head. Returns the part of the body that was held back."""
        if not self._start:
            raise RuntimeError("The app answered without calling start_response.")
        status, headers = self._start
        encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        reply = Reply(int(status[:3]), encoded, bytes(self._held))
        self._held.clear()
        in_background(self._run.answered(reply)).result()
        self._write = self._start_response(status, headers)
        return reply.body
