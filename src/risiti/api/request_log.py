"""Gives each request an id, counts it, and logs it: by its route's template, since a path can hold a secret."""

import itertools
import re
import secrets
from time import perf_counter

from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from risiti.api.app import create_api
from risiti.console import routing
from risiti.features.operations.metrics import RequestCounts
from risiti.infra.logs import log, request_id

_HOOKS, _UNKNOWN = "/hooks", "unknown"
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_ROUTINE = frozenset((_HOOKS, "/healthz", "/readyz", "/metrics"))  # Too many to log while they go well.
_NO_ANSWER = 499  # As nginx writes it: the client left first.


class RequestLog:
    def __init__(self, app: ASGIApp, counts: RequestCounts) -> None:
        self._app = app
        self._counts = counts
        self._prefix = f"req_{secrets.token_hex(6)}"
        self._numbers = itertools.count()
        # Matched here, since a replay or a refusal never reaches the router. Fixed paths come first.
        paths = {str(each.path) for each in iter_route_contexts(create_api().routes)}
        paths |= {each.path for each in routing.routes()}
        self._templates = sorted(paths, key=lambda path: (path.count("{"), path))
        self._paths = re.compile("|".join(f"({_pattern(path)})/?" for path in self._templates))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        id, started, status = f"{self._prefix}{next(self._numbers):x}", perf_counter(), _NO_ANSWER
        request_id.set(id)

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message = {**message, "headers": [*message.get("headers", ()), (b"x-request-id", id.encode())]}
            await send(message)

        try:
            await self._app(scope, receive, marked)
        finally:
            seconds, route = perf_counter() - started, self._route(scope["path"])
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._counts.add(route, method, status, seconds)
            if status >= 400 or route not in _ROUTINE:
                caller = scope.get("state", {}).get("caller")
                (log.warning if status >= 500 else log.info)(
                    "request",
                    method=method,
                    route=route,
                    status=status,
                    milliseconds=round(seconds * 1000, 1),
                    tenant=caller and caller.tenant.id,
                )

    def _route(self, path: str) -> str:
        if path.startswith("/hooks/"):
            return _HOOKS
        match = self._paths.fullmatch(path)
        return self._templates[match.lastindex - 1] if match and match.lastindex else _UNKNOWN


def _pattern(template: str) -> str:
    return "[^/]+".join(map(re.escape, re.split(r"\{[^}]+\}", template)))
