"""A route whose body holds a secret says how its request is hashed for an idempotency key."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Route

from risiti.idempotency import Hashing

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_DECLARED: dict[Callable[..., Any], Hashing] = {}


def hashed(*, salted: bool = False, only: tuple[str, ...] | None = None) -> Callable[[Endpoint], Endpoint]:
    def declare(endpoint: Endpoint) -> Endpoint:
        _DECLARED[endpoint] = Hashing(salted=salted, only=only)
        return endpoint

    return declare


def declared_by(routes: Iterable[BaseRoute]) -> Callable[[HTTPConnection], Hashing]:
    """The middleware's `hashing` option. It is asked before the request is routed."""
    declaring = [route for route in routes if isinstance(route, Route) and route.endpoint in _DECLARED]

    def hashing(request: HTTPConnection) -> Hashing:
        path = request.scope["path"].rstrip("/")  # The redirect that answers a trailing slash is stored too.
        return next((_DECLARED[route.endpoint] for route in declaring if route.path_regex.match(path)), Hashing())

    return hashing
