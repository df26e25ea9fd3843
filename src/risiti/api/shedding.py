"""Load shedding. At overload, callers get 503 and try again. Webhooks are exempt, since M-Pesa does not try again."""

from starlette.types import ASGIApp, Receive, Scope, Send

from risiti.api import problems
from risiti.engine import Engine
from risiti.errors import Unavailable

# Each is about a second of work. The batcher takes four times as many notices before it refuses one.
MAX_WAITING_FOR_DATABASE = 256
MAX_WAITING_NOTICES = 1024
_NEVER_SHED = ("/hooks/", "/healthz", "/metrics")


class Shedding:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app = app
        self._engine = engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        db, batcher = self._engine.db, self._engine.batcher
        for_database = db.waiting + batcher.changes_waiting
        is_busy = for_database >= MAX_WAITING_FOR_DATABASE or batcher.waiting >= MAX_WAITING_NOTICES
        if is_busy and scope["type"] == "http" and not scope["path"].startswith(_NEVER_SHED):
            refusal = Unavailable("The server is busy. Send the same request again.", code="overloaded", retry_after=1)
            await problems.refuse(refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
