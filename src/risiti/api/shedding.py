"""Load shedding. At overload, callers get 503 and try again. Webhooks are exempt, since M-Pesa does not try again."""

from starlette.types import ASGIApp, Receive, Scope, Send

from risiti.api import problems
from risiti.engine import Engine
from risiti.errors import Unavailable

# Each is about a second of work. The batcher takes several times as much before it refuses any.
MAX_WAITING_FOR_DATABASE = 256
MAX_WAITING_NOTICES = 1024
_NEVER_SHED = ("/hooks/", "/healthz", "/metrics")


class Shedding:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app = app
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not scope["path"].startswith(_NEVER_SHED) and self._is_busy():
            refusal = Unavailable("The server is busy. Send the same request again.", code="overloaded", retry_after=1)
            await problems.refuse(refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _is_busy(self) -> bool:
        batcher = self._engine.batcher
        for_database = self._engine.db.waiting + batcher.changes.length
        return for_database >= MAX_WAITING_FOR_DATABASE or batcher.notices.length >= MAX_WAITING_NOTICES
