"""Errors as RFC 9457 problem documents."""

import math
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from risiti.common.fields import invalid, problem_in
from risiti.common.text import storable
from risiti.errors import Code, Invalid, Refusal

_UNROUTED: dict[int, Code] = {404: "not-found", 405: "method-not-allowed"}


def problem(status: int, code: Code, detail: str, headers: dict[str, str] | None = None, **extra: Any) -> Response:
    title = code.replace("-", " ").capitalize()
    document = {
        "type": f"urn:risiti:{code}",
        "title": title,
        "status": status,
        "detail": storable(detail),
        **extra,
    }
    return Response(to_json(document), status, headers, "application/problem+json")


def refuse(refusal: Refusal) -> Response:
    headers, extra = {}, dict(refusal.extra)
    if refusal.retry_after is not None:
        headers["Retry-After"] = str(math.ceil(refusal.retry_after))
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(refusal, Invalid):
        named = [(storable(field), storable(detail)) for field, detail in refusal.problems]
        extra["errors"] = [
            {"field": field, "pointer": "#/" + field.replace(".", "/"), "detail": detail} for field, detail in named
        ]
    return problem(refusal.status, refusal.code, refusal.detail, headers, **extra)


def crashed() -> Response:
    return problem(500, "internal-error", "Something went wrong on our side. It is safe to repeat the request.")


def install(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return refuse(refusal)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        # Pydantic's `input` is left out, since it can be a credential.
        found = [(each["loc"][1:], each) for each in error.errors()]
        if any(not path or each["type"] == "json_invalid" for path, each in found):
            return refuse(Invalid("body", "must be a JSON object, sent with Content-Type: application/json."))
        body = request.scope["route"].body_field
        form = body and body.field_info.annotation
        return refuse(invalid([(path, problem_in(form, path, each)) for path, each in found]))

    @app.exception_handler(ClientDisconnect)
    async def hung_up(_: Request, __: ClientDisconnect) -> Response:
        return refuse(Refusal("The body was cut short."))

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Response:
        return refuse(error) if isinstance(error, Refusal) else crashed()  # `Admission` logs it.

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, Refusal):  # FastAPI wraps whatever reading the body raises.
            return refuse(error.__cause__)
        code = _UNROUTED.get(error.status_code, "bad-request")
        return problem(error.status_code, code, f"{error.detail}.", dict(error.headers or {}))
