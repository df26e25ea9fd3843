"""How a page or an action is declared: its path, and the least role that may use it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from starlette.responses import Response
from starlette.routing import compile_path

from risiti.tenants.staff import Role

Handler = Callable[..., Awaitable[Response]]
Access = Role | Literal["public"]


@dataclass(frozen=True, slots=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    pattern: re.Pattern[str]
    role: Access
    handler: Handler
    max_bytes: int | None


Finder = Callable[[str, str], tuple[Route, dict[str, str]] | None]
"""From a method and a path to their route, and its parameters."""


class Router:
    """A handler takes the `ConsoleRequest`, then the path's parameters by name."""

    def __init__(self) -> None:
        self.routes: list[Route] = []

    def page(self, path: str, role: Access) -> Callable[[Handler], Handler]:
        return self._adding("GET", path, role, None)

    def action(self, path: str, role: Access, max_bytes: int | None = None) -> Callable[[Handler], Handler]:
        """Runs once for each form. `max_bytes` allows an upload, at a path with no parameters."""
        return self._adding("POST", path, role, max_bytes)

    def _adding(
        self, method: Literal["GET", "POST"], path: str, role: Access, max_bytes: int | None
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.routes.append(Route(method, path, compile_path(path)[0], role, handler, max_bytes))
            return handler

        return add
