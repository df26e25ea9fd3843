"""Refuses input that a route would not read. A filter that is ignored answers with everyone's rows."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any

from fastapi import Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute

from risiti.api.hints import hint_for
from risiti.common.fields import invalid, not_among
from risiti.errors import Invalid, Refusal

# What some HTTP clients send in a POST that has nothing to say.
_EMPTY_BODIES = (b"", b"{}", b"null")


class StrictRoute(APIRoute):
    @cached_property
    def query_names(self) -> list[str]:
        fields = get_flat_params(self.dependant)
        return [
            field.alias
            for field in fields
            # The fields of a query model are plain pydantic fields.
            if not isinstance(field.field_info, params.Path | params.Header)
            and getattr(field.field_info, "include_in_schema", True)
        ]

    @property
    def takes_body(self) -> bool:
        return self.body_field is not None or "requestBody" in (self.openapi_extra or {})

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_hints(request: Request) -> Response:
            try:
                return await handle(request)
            except Refusal as refusal:
                if hint := await hint_for(request.state.engine.db, request.state.caller.tenant.id, refusal):
                    refusal.detail += f" {hint}"
                raise

        return handle_with_hints


async def refuse_unread(request: Request) -> None:
    route: StrictRoute = request.scope["route"]
    query = request.query_params
    if problems := [([name], said) for name in query if (said := _problem(name, query.getlist(name), route))]:
        raise invalid(problems)
    if not route.takes_body and b"".join((await request.body()).split()) not in _EMPTY_BODIES:
        raise Invalid("body", "must be empty, since this call takes none.")


def _problem(name: str, values: list[str], route: StrictRoute) -> str | None:
    if not route.query_names:
        return "is in the URL, and this call takes no query parameters."
    if name not in route.query_names:
        return not_among(name, route.query_names, "a query parameter of this call")
    if len(values) > 1:
        return "may be given only once."
    if not values[0].strip():
        return "is empty. Give it a value, or leave it out."
    return None
