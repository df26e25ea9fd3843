"""Daraja's gateway: tokens, of which only the newest works, and its error bodies."""

import json
import re
import secrets
from base64 import b64decode
from datetime import datetime, timedelta, timezone
from typing import Any

from aiohttp import web

from risiti.common.clock import Clock
from risiti.testing.sandbox.simulator import is_wrong

NAIROBI = timezone(timedelta(hours=3))
PHONE = r"254[17]\d{8}"
SHORTCODE = r"\d{5,8}"
SHILLINGS = r"[1-9]\d{0,5}"
URL = r"https?://[^\s/]\S*"
_TOKEN_SECONDS = 3599
_ERRORS = {400: web.HTTPBadRequest, 404: web.HTTPNotFound, 500: web.HTTPInternalServerError}


def stamp(moment: datetime) -> str:
    return moment.astimezone(NAIROBI).strftime("%Y%m%d%H%M%S")


def shillings(minor: int) -> str:
    return f"{'-' if minor < 0 else ''}{abs(minor) // 100}.{abs(minor) % 100:02}"


def request_id() -> str:
    return "-".join(secrets.token_hex(size) for size in (2, 2, 2, 8))


def error(status: int, code: str, message: str) -> web.HTTPException:
    body = {"requestId": request_id(), "errorCode": code, "errorMessage": message}
    return _ERRORS[status](text=json.dumps(body), content_type="application/json")


def invalid(name: str) -> web.HTTPException:
    return error(400, "400.002.02", f"Bad Request - Invalid {name}")


def first_mismatch(body: dict[str, Any], patterns: dict[str, str]) -> str | None:
    """The name of a field that is not as its pattern says. A pattern that allows no text makes its field optional."""
    for name, pattern in patterns.items():
        value = body.get(name, "")
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            return name
    return None


def require(body: dict[str, Any], **patterns: str) -> None:
    if name := first_mismatch(body, patterns):
        raise invalid(name)


def time_in(body: dict[str, Any], name: str, format: str) -> datetime:
    try:
        return datetime.strptime(body[name], format).replace(tzinfo=NAIROBI)
    except ValueError:
        raise invalid(name) from None


async def fields_of(request: web.Request) -> dict[str, Any]:
    """Clients write a shortcode or an amount as a number or as text, and send null for a field that they omit."""
    body = json.loads(await request.read(), parse_int=str, parse_float=lambda text: re.sub(r"\.0+$", "", text))
    if not isinstance(body, dict):
        raise ValueError("the body must be an object")
    return {name: value for name, value in body.items() if value is not None}


class Gateway:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.tokens: dict[str, str] = {}
        """By consumer key."""
        self._expiries: dict[str, datetime] = {}
        """By token."""

    @property
    def tokens_issued(self) -> int:
        return len(self._expiries)

    async def issue_token(self, request: web.Request) -> web.Response:
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        if request.query.get("grant_type") != "client_credentials":
            raise error(400, "400.008.02", "Invalid grant type passed")
        key, _, secret = b64decode(encoded).decode().partition(":")
        if scheme != "Basic" or not key or is_wrong(secret):
            raise error(400, "400.008.01", "Invalid Authentication passed")
        token = self.tokens[key] = secrets.token_urlsafe(21)
        self._expiries[token] = self._clock.now() + timedelta(seconds=_TOKEN_SECONDS)
        return web.json_response({"access_token": token, "expires_in": str(_TOKEN_SECONDS)})

    async def body_of(self, request: web.Request) -> dict[str, Any]:
        """Of a request that bears a current token."""
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.tokens.values() or self._expiries[token] <= self._clock.now():
            raise error(404, "404.001.03", "Invalid Access Token")
        try:
            return await fields_of(request)
        except ValueError:
            raise error(400, "400.002.05", "Invalid Request Payload") from None
