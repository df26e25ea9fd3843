"""The middleware: one run and one answer for each caller, method, path and key."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risiti.errors import Refusal, Unauthorized
from risiti.idempotency import requests
from risiti.idempotency.exchange import Exchange
from risiti.idempotency.keys import parse_key
from risiti.idempotency.leases import KEEP_SECONDS, LEASE_SECONDS, WAIT_SECONDS, Lease, Leases, slot_of
from risiti.idempotency.replies import Reply, Seals
from risiti.idempotency.store import Store
from risiti.infra.db import RequestTransaction

Identify = Callable[[HTTPConnection], str | int | Awaitable[str | int | None] | None]

_FAILED = Reply.problem(500, "internal-error", "This request failed midway, and may have had an effect.")


@dataclass(frozen=True, slots=True)
class Idempotency:
    """What the app finds in `scope["idempotency"]`."""

    key: str
    id: str
    """The same on every try, and different for every caller and route: the key to send downstream."""
    resumed: bool
    """An earlier try began and did not finish. It may have had effects."""


class IdempotencyMiddleware:
    """Runs a request with an `Idempotency-Key` once, and gives its repeats the same reply.

        app.add_middleware(IdempotencyMiddleware, store=PostgresStore(url), caller=lambda request: request.user.id)

    `caller` names whoever sent a request, or gives None. It must have authenticated them, since a replay never
    reaches the app. docs/guides/middleware.md describes the rest.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        store: Store,
        caller: Identify,
        methods: Collection[str] = ("POST", "PATCH"),
        required: Callable[[HTTPConnection], bool] = lambda request: False,
        rerun_failures: bool = False,
        vault: Seals | None = None,
        check_replay: Callable[[HTTPConnection, Reply], None] = lambda request, reply: None,
        refuse: Callable[[Refusal], ASGIApp] = Reply.refusing,
        wait_seconds: float = WAIT_SECONDS,
        lease_seconds: float = LEASE_SECONDS,
        keep_seconds: float = KEEP_SECONDS,
        max_body_bytes: int = 64 << 20,
        max_reply_bytes: int = 16 << 20,
    ) -> None:
        if not callable(caller):
            raise TypeError("`caller` must be a function of the request, or one caller could get another's reply.")
        self._app = app
        self._leases = Leases(store, wait_seconds, lease_seconds, keep_seconds)
        self._caller = caller
        self._methods = frozenset(method.upper() for method in methods)
        self._required = required
        self._rerun_failures = rerun_failures
        self._vault = vault
        self._check_replay = check_replay
        self._refuse = refuse
        self._max_body_bytes = max_body_bytes
        self._max_reply_bytes = max_reply_bytes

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

    async def _decide(self, request: HTTPConnection, receive: Receive) -> ASGIApp:
        sent = request.headers.getlist("idempotency-key")
        if not sent and not self._required(request):
            return self._app
        key = parse_key(sent)
        slot = slot_of(await self._identify(request), request.scope["method"], request.scope["path"], key)
        body, fingerprint = await requests.read(request, receive, self._max_body_bytes, self.hashed_fields(request))
        if self.holds_password(request):  # The key is not stored, so without it no guess can be checked.
            fingerprint = slot_of(key, fingerprint)
        found = await self._leases.acquire(slot, fingerprint, self.work_of(request))
        if isinstance(found, Lease):
            return partial(self._run, found, Idempotency(key, slot, found.resumed), body)
        reply = Reply.replay_of(self._vault.unseal(found, slot) if self._vault else found)
        self._check_replay(request, reply)
        return reply

    def work_of(self, request: HTTPConnection) -> RequestTransaction | None:
        """For an app whose work is in the store's own database, and can commit together with its reply."""
        return None

    def hashed_fields(self, request: HTTPConnection) -> Collection[str] | None:
        """For a JSON body with a secret that could be guessed back from its stored hash: the fields to hash instead."""
        return None

    def holds_password(self, request: HTTPConnection) -> bool:
        """For a body whose secret must count when a repeat is compared. Its hash is then salted with the key."""
        return False

    async def _identify(self, request: HTTPConnection) -> str:
        caller = self._caller(request)
        if inspect.isawaitable(caller):
            caller = await caller
        if caller is None or caller == "":
            raise Unauthorized("An Idempotency-Key needs a known caller. Send it with your credentials.")
        # str() of an object is no identity: two users can share it, and one user's can change.
        if isinstance(caller, bool) or not isinstance(caller, str | int):
            raise TypeError(f"`caller` must give a string, an integer or None, not {type(caller).__name__}.")
        return str(caller)

    async def _run(
        self, lease: Lease, idempotency: Idempotency, body: deque[Message], scope: Scope, receive: Receive, send: Send
    ) -> None:
        store_reply = partial(self._store_reply, lease, idempotency.id)
        exchange = Exchange(body, receive, send, store_reply, self._max_reply_bytes)
        scope["idempotency"] = idempotency
        if offered := scope.get("extensions"):  # A reply that is sent by file name, or has trailers, cannot be kept.
            scope["extensions"] = {name: it for name, it in offered.items() if not name.startswith("http.response.")}
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except Exception:
            if not exchange.reply_stored.is_set():
                await store_reply(_FAILED.status, _FAILED)
                exchange.reply_stored.set()
            raise
        finally:
            if not exchange.reply_stored.is_set():  # It was cancelled, so treat it as a crash.
                await lease.release(forget=False)

    async def _store_reply(self, lease: Lease, slot: str, status: int, reply: Reply) -> None:
        if 400 <= status < 500 or status == 503:
            # A refusal did no work, so it frees the key, unless an earlier try may have done some.
            await lease.release(forget=not lease.resumed)
        elif status >= 500 and self._rerun_failures:
            await lease.release(forget=False)
        else:
            await lease.finish(self._vault.seal(reply.pack(), slot) if self._vault else reply.pack())
