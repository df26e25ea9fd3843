"""The middleware for ASGI apps."""

import asyncio
import inspect
from functools import partial

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risiti.errors import Refusal
from risiti.idempotency.middleware import Middleware
from risiti.idempotency.replies import Reply
from risiti.idempotency.requests import Body
from risiti.idempotency.runs import Run
from risiti.infra.db import RequestTransaction


class IdempotencyMiddleware(Middleware[ASGIApp]):
    """Runs a request with an `Idempotency-Key` once, and gives its repeats the same reply.

    app.add_middleware(IdempotencyMiddleware, store=PostgresStore(url), caller=lambda request: request.user.id)
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http" and scope["method"] in self._methods:
            try:
                answer = await self._decide(HTTPConnection(scope), receive)
            except Refusal as refusal:
                answer = self._refuse(refusal)
            except ClientDisconnect:  # A request that did not arrive whole does not use up its key.
                return
        await answer(scope, receive, send)

    def work_of(self, request: HTTPConnection) -> RequestTransaction | None:
        """For an app whose work is in the store's own database, and can commit together with its reply."""
        return None

    async def _decide(self, request: HTTPConnection, receive: Receive) -> ASGIApp:
        if not (key := self._key_of(request)):
            return self._app
        caller = self._caller(request)
        slot = self._slot_of(request, await caller if inspect.isawaitable(caller) else caller, key)
        body = await _read(receive, self._max_body_bytes)
        found = await self._claim(key, slot, self._fingerprint_of(request, key, body), self.work_of(request))
        return partial(self._run, found, body) if isinstance(found, Run) else self._replay(request, slot, found)

    async def _run(self, run: Run, body: Body, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(run, body, receive, send)
        scope["idempotency"] = run.idempotency
        if offered := scope.get("extensions"):  # A reply that is sent by file name, or has trailers, cannot be kept.
            scope["extensions"] = {name: it for name, it in offered.items() if not name.startswith("http.response.")}
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except BaseException as error:
            await exchange.end(error)
            raise
        await exchange.end(None)


async def _read(receive: Receive, max_bytes: int) -> Body:
    body = Body(max_bytes)
    while (message := await receive())["type"] != "http.disconnect":
        body.add(message.get("body", b""))
        if not message.get("more_body"):
            return body
    raise ClientDisconnect


class _Exchange:
    """Stands between the app and the client, so that the reply is stored before the client sees it."""

    def __init__(self, run: Run, body: Body, receive: Receive, send: Send) -> None:
        self._run = run
        self._unread = body.pieces
        self._receive = receive
        self._send = send
        self._passed_on = asyncio.Event()
        self._room = run.max_reply_bytes
        self._start: Message = {}
        self._pieces: list[bytes] = []

    async def receive(self) -> Message:
        if self._unread:
            return {"type": "http.request", "body": self._unread.popleft(), "more_body": bool(self._unread)}
        # Only a disconnect can follow. It is held back, or Django would cancel work that the client will retry.
        await self._passed_on.wait()
        return await self._receive()

    async def send(self, message: Message) -> None:
        if self._passed_on.is_set():
            await self._send(message)
        elif message["type"] == "http.response.start":
            self._start = {**message, "headers": list(message.get("headers", ()))}
        else:
            self._pieces.append(message.get("body", b""))
            self._room -= len(self._pieces[-1])
            if self._room < 0 or not message.get("more_body"):
                await self._pass_on(message)

    async def end(self, error: BaseException | None) -> None:
        if not self._passed_on.is_set():
            await self._run.unanswered(error)
            self._passed_on.set()

    async def _pass_on(self, last: Message) -> None:
        reply = Reply(self._start["status"], self._start["headers"], b"".join(self._pieces))
        self._pieces.clear()
        try:
            await self._run.answered(reply)
        except Refusal as refusal:  # The work did not commit, so its reply must not be sent.
            reply = Reply.refusing(refusal)
            self._start.update(status=reply.status, headers=list(reply.headers))
        self._passed_on.set()
        await self._send(self._start)
        await self._send({**last, "body": reply.body})
