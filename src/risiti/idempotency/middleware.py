"""The rules that the ASGI and WSGI middlewares share: one run and one answer for each caller, method, path and key."""

from collections.abc import Awaitable, Callable, Collection
from typing import Generic, TypeVar

from starlette.requests import HTTPConnection

from risiti.errors import Refusal, Unauthorized
from risiti.idempotency.keys import parse_key
from risiti.idempotency.leases import KEEP_SECONDS, LEASE_SECONDS, WAIT_SECONDS, Lease, Leases, slot_of
from risiti.idempotency.replies import Reply, Seals
from risiti.idempotency.requests import Body, Hashing
from risiti.idempotency.runs import Idempotency, Run
from risiti.idempotency.store import Store
from risiti.infra.db import RequestTransaction

App = TypeVar("App")
Identify = Callable[[HTTPConnection], str | int | Awaitable[str | int | None] | None]


class Middleware(Generic[App]):
    def __init__(
        self,
        app: App,
        *,
        store: Store,
        caller: Identify,
        methods: Collection[str] = ("POST", "PATCH"),
        required: Callable[[HTTPConnection], bool] = lambda request: False,
        key: Callable[[HTTPConnection], str | None] = lambda request: None,
        hashing: Callable[[HTTPConnection], Hashing] = lambda request: Hashing(),
        rerun_failures: bool = False,
        vault: Seals | None = None,
        check_replay: Callable[[HTTPConnection, Reply], None] = lambda request, reply: None,
        refuse: Callable[[Refusal], App | Reply] = Reply.refusing,
        wait_seconds: float = WAIT_SECONDS,
        lease_seconds: float = LEASE_SECONDS,
        keep_seconds: float = KEEP_SECONDS,
        max_body_bytes: int = 64 << 20,
        max_reply_bytes: int = 16 << 20,
    ) -> None:
        """`caller` names whoever sent a request, or gives None. It must have authenticated them, since a replay never
        reaches the app. docs/guides/middleware.md describes the rest.
        """
        if not callable(caller):
            raise TypeError("`caller` must be a function of the request, or one caller could get another's reply.")
        self._app = app
        self._leases = Leases(store, wait_seconds, lease_seconds, keep_seconds)
        self._caller = caller
        self._methods = frozenset(method.upper() for method in methods)
        self._required = required
        self._key = key
        self._hashing = hashing
        self._rerun_failures = rerun_failures
        self._vault = vault
        self._check_replay = check_replay
        self._refuse = refuse
        self._max_body_bytes = max_body_bytes
        self._max_reply_bytes = max_reply_bytes

    def _key_of(self, request: HTTPConnection) -> str | None:
        """None for a request that goes straight to the app."""
        sent = request.headers.getlist("idempotency-key")
        if not sent and (elsewhere := self._key(request)) is not None:
            sent = [elsewhere]
        return parse_key(sent) if sent or self._required(request) else None

    def _slot_of(self, request: HTTPConnection, caller: object, key: str) -> str:
        if caller is None or caller == "":
            raise Unauthorized("An Idempotency-Key needs a known caller. Send it with your credentials.")
        # str() of an object is no identity: two users can share it, and one user's can change.
        if isinstance(caller, bool) or not isinstance(caller, str | int):
            raise TypeError(f"`caller` must give a string, an integer or None, not {type(caller).__name__}.")
        return slot_of(str(caller), request.scope["method"], request.scope["path"], key)

    def _fingerprint_of(self, request: HTTPConnection, key: str, body: Body) -> str:
        return body.fingerprint(request, key, self._hashing(request))

    async def _claim(
        self, key: str, slot: str, fingerprint: str, work: RequestTransaction | None = None
    ) -> Run | bytes:
        """The right to run the request, or its stored reply."""
        found = await self._leases.acquire(slot, fingerprint, work)
        if not isinstance(found, Lease):
            return found
        idempotency = Idempotency(key, slot, found.resumed)
        return Run(idempotency, found, self._vault, self._rerun_failures, self._max_reply_bytes)

    def _replay(self, request: HTTPConnection, slot: str, stored: bytes) -> Reply:
        reply = Reply.replay_of(self._vault.unseal(stored, slot) if self._vault else stored)
        self._check_replay(request, reply)
        return reply
