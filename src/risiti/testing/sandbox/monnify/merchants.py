"""Monnify's merchants: their keys, their tokens, and the webhooks that they are sent."""

import hmac
import json
import secrets
from base64 import b64decode
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Literal

from aiohttp import web

from risiti.testing.sandbox.monnify.envelope import error, ok
from risiti.testing.sandbox.naming import account_behind
from risiti.testing.sandbox.simulator import Simulator, is_wrong

_TOKEN_SECONDS = 3599


class Merchants(Simulator):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.webhook_style: Literal["signed", "unsigned", "legacy"] = "signed"
        """Monnify's own sandbox is `unsigned`."""
        self.secret_keys: dict[str, str] = {}
        self.tokens: dict[str, tuple[str, datetime]] = {}

    def new_credentials(self) -> dict[str, Any]:
        return {
            "api_key": f"MK_TEST_{secrets.token_hex(5).upper()}",
            "secret_key": secrets.token_hex(16).upper(),
            "contract_code": str(self.random.randrange(10**9, 10**10)),
            "wallet_account_number": str(self.random.randrange(10**9, 10**10)),
        }

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return account_behind(credentials["api_key"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        super().set_webhook_url(credentials, url)
        self.secret_keys[self.account_of(credentials)] = credentials["secret_key"]

    async def log_in(self, request: web.Request) -> web.Response:
        basic = request.headers.get("Authorization", "").removeprefix("Basic ")
        api_key, _, secret_key = b64decode(basic).decode().partition(":")
        if is_wrong(api_key) or is_wrong(secret_key):
            raise error(401, "Invalid client credentials")
        token = secrets.token_urlsafe(300)
        self.tokens[token] = account_behind(api_key), self.clock.now() + timedelta(seconds=_TOKEN_SECONDS)
        return ok({"accessToken": token, "expiresIn": _TOKEN_SECONDS})

    def caller(self, request: web.Request) -> str:
        if "|" in request.raw_path:
            raise web.HTTPBadRequest(text="Invalid character found in the request target")
        session = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if session is None or session[1] <= self.clock.now():
            refusal = {"error": "invalid_token", "error_description": "Access token expired"}
            raise web.HTTPUnauthorized(text=json.dumps(refusal), content_type="application/json")
        return session[0]

    def notify(self, account: str, event: str, data: Any) -> None:
        body = json.dumps({"eventType": event, "eventData": data}).encode()
        signature = hmac.digest(self.secret_keys.get(account, "").encode(), body, "sha512").hex()
        headers = {} if self.webhook_style == "unsigned" else {"monnify-signature": signature}
        self.call_back(self.webhook_urls.get(account), body, headers)
