"""What every request passes first: who sent it, how large it may be, and, under /v1, whose keys it bears."""

import json

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risiti.api import hooks, problems
from risiti.engine import Engine
from risiti.errors import Refusal, TooLarge
from risiti.idempotency import IdempotencyMiddleware, Reply
from risiti.logs import log
from risiti.net import proxies
from risiti.tenants import keys

MAX_BODY_BYTES = 1 << 20


class Gate:
    def __init__(self, app: ASGIApp, engine: Engine, uploads: dict[str, int]) -> None:
        """`uploads` gives the paths that take a larger body, and their limits."""
        self._app = app
        self._engine = engine
        self._uploads = uploads
        self._once = IdempotencyMiddleware(
            app,
            store=engine.leases.store,
            # The tenant and not its API key, so that rotating one forgets nothing.
            caller=lambda request: request.state.caller.tenant.id,
            methods=["POST"],
            rerun_failures=True,  # A row that moves money bears its key, so a second run carries on from it.
            vault=engine.vault,
            check_replay=_check_replay,
            refuse=problems.refuse,
            max_body_bytes=max([MAX_BODY_BYTES, *uploads.values()]),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        answered = False

        async def watched(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await self._admit(scope, receive, watched)
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("request_crashed")  # Without the path, which can hold a secret.
            if not answered:
                response = problems.refuse(error) if isinstance(error, Refusal) else problems.crashed()
                await response(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        engine, path, headers = self._engine, scope["path"], Headers(scope=scope)
        peer = scope["client"][0] if scope.get("client") else None
        address = proxies.sender(peer, headers.getlist("x-forwarded-for"), engine.settings.trusted_proxies)
        receive = _limited(receive, headers, self._uploads.get(path, MAX_BODY_BYTES))
        if "\x00" in path or b"%00" in scope["query_string"]:
            raise Refusal("A URL may not hold a NUL character.")
        if path.startswith("/hooks/"):  # Past FastAPI, whose routing would cost more than the booking.
            await (await hooks.answer(engine, scope, receive, headers, address))(scope, receive, send)
            return
        state = scope.setdefault("state", {})
        state.update(engine=engine, address=address)
        if path.startswith("/v1/"):
            scheme, _, api_key = headers.get("authorization", "").partition(" ")
            api_key = api_key.strip() if scheme.lower() == "bearer" else ""
            state["caller"] = await keys.authenticate(engine.db, api_key, address, engine.clock.now())
            await self._once(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _check_replay(request: HTTPConnection, reply: Reply) -> None:
    """A replay skips its route, and so the route's check of the payouts permission."""
    resource = request.scope["path"].split("/")[2]
    issued_key = resource == "keys" and reply.status == 201
    if resource in ("payouts", "refunds") or (issued_key and json.loads(reply.body)["payouts"]):
        request.state.caller.require_payouts()


def _limited(receive: Receive, headers: Headers, limit: int) -> Receive:
    def check(size: int) -> None:
        if size > limit:
            raise TooLarge(f"The body may hold {limit / (1 << 20):.0f} MiB at most.")

    received = 0

    async def counting() -> Message:
        nonlocal received
        check(int(headers.get("content-length", 0)))  # On reading, so that each door refuses in its own way.
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return counting
