"""An import holds its file and all its rows in memory, so a process takes only a few at a time."""

import asyncio
from collections import Counter
from collections.abc import Collection

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risiti.errors import Refusal, Unavailable

MAX_UPLOADS = 4
MAX_UPLOADS_PER_TENANT = 3  # So that no tenant takes every slot.
BODY_SECONDS = 600  # The largest file at 700 kbit/s. A sender that stalls must not keep its slot.


class TooSlow(Refusal):
    status = 408
    code = "too-slow"


class UploadLimit:
    """An upload takes one of the slots when its body is first read.

    By then it has been authenticated, so a stranger takes none, and the console can show a refusal as a page.
    """

    def __init__(self, app: ASGIApp, paths: Collection[str]) -> None:
        self._app = app
        self._paths = paths
        self._running: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].rstrip("/") not in self._paths:
            await self._app(scope, receive, send)
            return
        tenant_id: str | None = None
        deadline: float | None = None

        async def admitted() -> Message:
            nonlocal tenant_id, deadline
            if tenant_id is None:
                tenant_id = self._take_slot(scope["state"]["caller"].tenant.id)
                deadline = asyncio.get_running_loop().time() + BODY_SECONDS
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise TooSlow("The file took too long to arrive. Send it again, or split it.") from None
            if not message.get("more_body"):
                deadline = None
            return message

        try:
            await self._app(scope, admitted, send)
        finally:
            if tenant_id:
                self._running -= Counter([tenant_id])

    def _take_slot(self, tenant_id: str) -> str:
        if self._running.total() >= MAX_UPLOADS or self._running[tenant_id] >= MAX_UPLOADS_PER_TENANT:
            detail = "Other files are being imported. Send this one again in a moment."
            raise Unavailable(detail, code="overloaded", retry_after=5)
        self._running[tenant_id] += 1
        return tenant_id
