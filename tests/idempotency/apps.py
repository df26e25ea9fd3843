"""One app behind each middleware, with a server and a client for it that need no socket."""

import asyncio
import concurrent.futures
import hashlib
import io
from contextlib import closing
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

from starlette.datastructures import Headers

from risiti.idempotency import IdempotencyMiddleware, WSGIIdempotencyMiddleware
from tests.support.helpers import eventually
from tests.support.merchant import Reply

HEADERS = [("content-type", "application/json"), ("location", "/café"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]


def encoded(headers):
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]


class App:
    """Answers with the number of its run, in two pieces."""

    def __init__(self, store, **options):
        self.runs, self.status, self.body, self.may_end = [], 201, None, asyncio.Event()
        self.may_end.set()
        self.options = {"store": store, "caller": lambda request: request.headers.get("user")} | options
        self.wrapped = self.node()

    def node(self, **options):
        """As in another process."""
        return self.middleware(self, **self.options | options)

    async def work(self, idempotency):
        self.runs.append(idempotency)
        body = b'{"run": %d}' % len(self.runs) if self.body is None else self.body
        await self.may_end.wait()
        if self.status is None:
            raise ZeroDivisionError
        return body[:5], body[5:]

    async def call(self, body=b"{}", key="k", user="one", line="POST /charges", headers=(), via=None):
        """In a body that is given as pieces, None is where the client hangs up."""
        method, _, target = line.partition(" ")
        path, _, query = target.partition("?")
        named = [each for each in [("idempotency-key", key), ("user", user), *headers] if each[1] is not None]
        pieces = [body] if isinstance(body, bytes) else body
        return await self.serve(via or self.wrapped, method, path, query, named, pieces)

    async def begin(self, **request):
        """A request that keeps running until `may_end`."""
        self.may_end.clear()
        task = asyncio.create_task(self.call(**request))
        await eventually(lambda: self.runs)
        return task


class AsgiApp(App):
    middleware = IdempotencyMiddleware

    async def __call__(self, scope, receive, send):
        self.digest, more = hashlib.sha256(), True
        while more:
            message = await receive()
            self.digest.update(message["body"])
            more = message["more_body"]
        first, second = await self.work(scope.get("idempotency"))
        await send({"type": "http.response.start", "status": self.status, "headers": encoded(HEADERS)})
        await send({"type": "http.response.body", "body": first, "more_body": True})
        await send({"type": "http.response.body", "body": second})

    async def serve(self, app, method, path, query, headers, pieces):
        scope = {"type": "http", "method": method, "path": path, "query_string": query.encode()}
        pieces, sent = iter(pieces), []

        async def receive():
            if (piece := next(pieces, b"")) is None:
                return {"type": "http.disconnect"}
            return {"type": "http.request", "body": piece, "more_body": bool(piece)}

        async def send(message):
            sent.append(message)

        await app(scope | {"headers": encoded(headers)}, receive, send)
        if not sent:
            return None
        return Reply(sent[0]["status"], Headers(raw=sent[0]["headers"]), b"".join(each["body"] for each in sent[1:]))


class WsgiApp(App):
    middleware = WSGIIdempotencyMiddleware

    def __call__(self, environ, start_response):
        self.digest = hashlib.sha256()
        while piece := environ["wsgi.input"].read(1 << 16):
            self.digest.update(piece)
        self.working = asyncio.run_coroutine_threadsafe(self.work(environ.get("risiti.idempotency")), self.loop)
        try:
            pieces = self.working.result()
        except concurrent.futures.CancelledError:
            raise SystemExit from None  # As gunicorn ends a worker that takes too long.
        start_response(f"{self.status} Whatever", HEADERS)
        return pieces

    async def serve(self, app, method, path, query, headers, pieces):
        self.loop, threads = asyncio.get_running_loop(), concurrent.futures.ThreadPoolExecutor()
        environ = environ_of(pieces, headers, REQUEST_METHOD=method, PATH_INFO=path, QUERY_STRING=query)
        try:
            return await self.loop.run_in_executor(threads, serve_wsgi, app, environ)
        except asyncio.CancelledError:
            self.working.cancel()
            raise
        finally:
            threads.shutdown(wait=False)


class Socket(io.RawIOBase):
    """Gives one piece at a time."""

    def __init__(self, pieces):
        self.pieces = list(pieces)

    def read(self, size):
        piece = (self.pieces and self.pieces.pop(0)) or b""
        if len(piece) > size:
            self.pieces.insert(0, piece[size:])
        return piece[:size]


def environ_of(pieces=(b"{}",), headers=(("idempotency-key", "k"),), **changes):
    length = sum(1 if piece is None else len(piece) for piece in pieces)
    environ = {"REQUEST_METHOD": "POST", "SCRIPT_NAME": "", "PATH_INFO": "/", "QUERY_STRING": ""}
    environ |= {"CONTENT_LENGTH": str(length), "wsgi.input": Socket(pieces)}
    for header, value in headers:
        name = "CONTENT_TYPE" if header == "content-type" else f"HTTP_{header.upper().replace('-', '_')}"
        environ[name] = f"{environ[name]},{value}" if name in environ else value
    setup_testing_defaults(environ)
    return {name: value for name, value in (environ | changes).items() if value is not None}


def serve_wsgi(app, environ):
    """Also checks that the app keeps to the WSGI specification."""
    started, sent = [], []

    def start_response(status, headers):
        started.append((int(status[:3]), Headers(raw=encoded(headers))))
        return sent.append

    with closing(validator(app)(environ, start_response)) as pieces:
        sent.extend(pieces)
    ((status, headers),) = started
    return Reply(status, headers, b"".join(sent))
