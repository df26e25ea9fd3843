"""Daraja's gateway: its token, and what its errors mean."""

import re
from base64 import b64encode
from typing import Any

from risiti.rails.calls import Bearer, ProviderError, Response, Throttled, call, misconfigured
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.notice import Failure
from risiti.rails.rail import Context, Token

_LIVE = "https://api.safaricom.co.ke"
SANDBOX = "https://sandbox.safaricom.co.ke"
_INVALID_TOKEN = {"400.003.01", "401.001", "401.002.01", "401.003.01", "404.001.03"}
_THROTTLED = {"500.003.02", "500.003.03"}
# The gateway turned the request away for a field, a path, a method or a permission, so M-Pesa never saw it.
_NOT_FORWARDED = re.compile(r"400\.002\.0[25]|400\.003\.02|403\.002\.1001|404\.00[123]\.01|404\.001\.04|405\.001")


class Daraja:
    def __init__(self, credentials: MpesaCredentials, context: Context) -> None:
        self.credentials = credentials
        self.context = context
        self._base = context.base_url or (_LIVE if context.live else SANDBOX)
        self._app = (
            credentials.consumer_key.get_secret_value(),
            credentials.consumer_secret.get_secret_value(),
        )
        self.bearer = Bearer(context, (self._base, *self._app), self._fetch_token, _rejects_token)

    async def post(self, path: str, body: Any, headers: dict[str, str] | None = None) -> Response:
        return await self.bearer.call("POST", self._base + path, headers, json=body)

    async def _fetch_token(self) -> Token:
        response = await call(
            self.context,
            "GET",
            f"{self._base}/oauth/v1/generate?grant_type=client_credentials",
            headers={"Authorization": "Basic " + b64encode(":".join(self._app).encode()).decode()},
        )
        if response.status in (400, 401):
            mode = "production" if self.context.live else "sandbox"
            raise misconfigured(
                response.json["errorCode"].text() or f"http_{response.status}",
                f"Daraja refused the consumer key and secret. They must be those of a {mode} app.",
            )
        if response.status != 200:
            raise error_of(response)
        return Token(response.json["access_token"].long_text(), float(response.json["expires_in"].decimal()))


def _rejects_token(response: Response) -> bool:
    return response.status == 401 or response.json["errorCode"].text() in _INVALID_TOKEN


def error_of(response: Response) -> ProviderError:
    """One code, 500.001.1001, covers several things, and only the message tells them apart."""
    code = response.json["errorCode"].text()
    message = response.json["errorMessage"].text() or response.json["fault"]["faultstring"].text()
    words = (message or "").lower()
    if code in _THROTTLED or "spike arrest" in words:
        return Throttled(code or "spike_arrest", message)
    if "unable to lock subscriber" in words:
        busy = "Another M-Pesa request is open on your phone. Finish it, or try again in a minute."
        return ProviderError(Failure("decline", code, busy, message))
    if "wrong credentials" in words:
        return misconfigured(code, "Daraja refused the passkey. It must be the one issued for this shortcode.")
    if "merchant does not exist" in words:
        return misconfigured(
            code, "Daraja does not know this shortcode. For a till, give the store or head-office number."
        )
    if _NOT_FORWARDED.fullmatch(code or ""):
        return misconfigured(code, message)
    return response.error(code, message)
