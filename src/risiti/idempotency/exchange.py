"""Stands between the app and the client, so that the reply is stored before the client sees it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from starlette.types import Message, Receive, Send

from risiti.errors import Refusal
from risiti.idempotency.replies import Reply

_NOT_KEPT = Reply.problem(410, "reply-not-kept", "This request was carried out, and its reply was too large to keep.")


class Exchange:
    """Holds the reply back until `store_reply` has been given its status and the reply to keep for repeats."""

    def __init__(
        self,
        request: deque[Message],
        receive: Receive,
        send: Send,
        store_reply: Callable[[int, Reply], Awaitable[None]],
        max_reply_bytes: int,
    ) -> None:
        self.reply_stored = asyncio.Event()
        self._request = request
        self._receive = receive
        self._send = send
        self._store_reply = store_reply
        self._room = max_reply_bytes
        self._start: Message = {}
        self._pieces: list[bytes] = []

    async def receive(self) -> Message:
        if self._request:
            return self._request.popleft()
        # Only a disconnect can follow. It is held back, or Django would cancel work that the client will retry.
        await self.reply_stored.wait()
        return await self._receive()

    async def send(self, message: Message) -> None:
        if self.reply_stored.is_set():
            await self._send(message)
        elif message["type"] == "http.response.start":
            self._start = {**message, "headers": list(message.get("headers", ()))}
        else:
            self._pieces.append(message.get("body", b""))
            self._room -= len(self._pieces[-1])
            if self._room < 0 or not message.get("more_body"):
                await self._pass_on(message)

    async def _pass_on(self, last: Message) -> None:
        reply = Reply(self._start["status"], self._start["headers"], b"".join(self._pieces))
        self._pieces.clear()
        try:
            await self._store_reply(reply.status, reply if self._room >= 0 else _NOT_KEPT)
        except Refusal as refusal:  # The work did not commit, so its reply must not be sent.
            reply = Reply.refusing(refusal)
            self._start.update(status=reply.status, headers=list(reply.headers))
        self.reply_stored.set()
        await self._send(self._start)
        await self._send({**last, "body": reply.body})
