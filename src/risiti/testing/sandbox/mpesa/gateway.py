"""Daraja's gateway: tokens, of which only the newest works, and its error bodies."""

import json
import re
import secrets
from base64 import b64decode
from datetime import datetime, timedelta, timezone
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.simulator import is_wrong

NAIROBI = timezone(timedelta(hours=3))
PHONE = r"254[17]\d{8}"
SHORTCODE = r"\d{5,8}"
URL = r"https?://\S+"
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


def require(body: dict[str, Any], **patterns: str) -> None:
    for name, pattern in patterns.items():
        if not re.fullmatch(pattern, str(body.get(name, ""))):
            raise error(400, "400.002.02", f"Bad Request - Invalid {name}")


class Gateway:
    def __init__(self) -> None:
        self.tokens: dict[str, str] = {}
        """By consumer key."""
        self.tokens_issued = 0

    async def issue_token(self, request: web.Request) -> web.Response:
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        if request.query.get("grant_type") != "client_credentials":
            raise error(400, "400.008.02", "Invalid grant type passed")
        key, _, secret = b64decode(encoded).decode().partition(":")
        if scheme != "Basic" or is_wrong(secret):
            raise error(400, "400.008.01", "Invalid Authentication passed")
        self.tokens[key] = secrets.token_urlsafe(21)
        self.tokens_issued += 1
        return web.json_response({"access_token": self.tokens[key], "expires_in": "3599"})

    async def body_of(self, request: web.Request) -> Any:
        """Of a request that bears a current token."""
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens.values():
            raise error(404, "404.001.03", "Invalid Access Token")
        return await request.json()
