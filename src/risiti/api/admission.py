"""The checks on every request: its sender's address, its size and, under /v1, its API key and idempotency key."""

import re
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risiti.api import dry_runs, hashing, hooks, permissions, problems
from risiti.engine import Engine
from risiti.errors import Refusal, TooLarge
from risiti.idempotency import IdempotencyMiddleware
from risiti.infra.db import RequestTransaction
from risiti.infra.logs import log
from risiti.infra.net import proxies
from risiti.tenants import keys

MAX_BODY_BYTES = 1 << 20
_ROTATION = re.compile(r"/v1/keys/(\w+)/rotate")


class _AtomicIdempotency(IdempotencyMiddleware):
    """Commits a request's work and its reply together, so that a crash leaves both or neither."""

    def work_of(self, request: HTTPConnection) -> RequestTransaction:
        work = RequestTransaction(request.state.engine.db)
        request.state.engine = request.state.engine.on(work)
        return work


class Admission:
    def __init__(self, app: ASGIApp, engine: Engine, routes: Iterable[BaseRoute], uploads: dict[str, int]) -> None:
        """`uploads` gives the paths that take a larger body, and their limits."""
        self._app = app
        self._engine = engine
        self._uploads = uploads
        self._idempotent = _AtomicIdempotency(
            app,
            store=engine.leases.store,
            # Idempotency keys belong to the tenant, so they still hold after an API key is rotated.
            caller=lambda request: request.state.caller.tenant.id,
            methods=["POST"],
            hashing=hashing.declared_by(routes),
            rerun_failures=True,  # A failure commits nothing, or only steps that are safe to run again.
            vault=engine.vault,
            check_replay=permissions.check_replay,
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
        if path.startswith("/hooks/"):  # Bypasses FastAPI, whose routing would cost more than the booking.
            await (await hooks.answer(engine, scope, receive, headers, address))(scope, receive, send)
            return
        state = scope.setdefault("state", {})
        state.update(engine=engine, address=address)
        if path.startswith("/v1/"):
            scheme, _, api_key = headers.get("authorization", "").partition(" ")
            api_key = api_key.strip() if scheme.lower() == "bearer" else ""
            rotating = _ROTATION.fullmatch(path) if "idempotency-key" in headers else None
            state["caller"] = await keys.authenticate(
                engine.db, api_key, address, engine.clock.now(), rotating=rotating[1] if rotating else None
            )
            permissions.check(state["caller"], scope["method"], path)
            app = self._app if dry_runs.is_asked(HTTPConnection(scope)) else self._idempotent
            await app(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _limited(receive: Receive, headers: Headers, limit: int) -> Receive:
    def check(size: int) -> None:
        if size > limit:
            raise TooLarge(f"The body may hold {limit / (1 << 20):.0f} MiB at most.")

    received = 0

    async def counting() -> Message:
        nonlocal received
        # Checked only when the body is read, so that the console can show the refusal as a page.
        check(int(headers.get("content-length", 0)))
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return counting
