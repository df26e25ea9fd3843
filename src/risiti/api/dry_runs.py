"""`?dry_run=true` asks what a call would do. It changes nothing, so any `Idempotency-Key` is ignored."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.requests import HTTPConnection

from risiti.engine import Engine
from risiti.features.corrections import previews
from risiti.features.corrections.effects import Effect

T = TypeVar("T")

_FLAG = TypeAdapter(bool)


def is_asked(request: HTTPConnection) -> bool:
    """Reads the flag as its route will. A route that has no dry run refuses the parameter."""
    try:
        return _FLAG.validate_python(request.query_params.get("dry_run", False))
    except ValidationError:
        return False


@dataclass(frozen=True, slots=True)
class Corrector:
    """Makes a correction or, in a dry run, gives its effect."""

    request: Request
    response: Response
    dry_run: bool

    async def __call__(self, correct: Callable[[Engine], Awaitable[T]]) -> T | Effect:
        engine, tenant_id = self.request.state.engine, self.request.state.caller.tenant.id
        if not self.dry_run:
            return await correct(engine)
        self.response.status_code = 200
        return await previews.preview(engine, tenant_id, correct)


async def _corrector(
    request: Request,
    response: Response,
    dry_run: Annotated[
        bool, Query(description="Answer with the effect that it would have, and change nothing.")
    ] = False,
) -> Corrector:
    return Corrector(request, response, dry_run)


TheCorrector = Annotated[Corrector, Depends(_corrector)]
