"""Airtel's calls: a token, its public key, a prompt, a payout, and an enquiry about either."""

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from risiti.rails.airtel import results, signing
from risiti.rails.airtel.credentials import AirtelCredentials
from risiti.rails.calls import Bearer, Response, before_sending, call, misconfigured, reading
from risiti.rails.networks import AIRTEL
from risiti.rails.rail import Context, Token

_TOKEN_SECONDS = 180
_KEY_SECONDS = 3600  # Its expiry comes with no time zone, so we ask often instead.


class Api:
    def __init__(self, credentials: AirtelCredentials, context: Context) -> None:
        self._context = context
        self._base = context.base_url or credentials.host(context.live)
        self._login = {
            "client_id": credentials.client_id,
            "client_secret": credentials.client_secret.get_secret_value(),
            "grant_type": "client_credentials",
        }
        self._market = {"X-Country": credentials.country, "X-Currency": AIRTEL[credentials.country].currency}
        self._signs = credentials.message_signing
        self.bearer = Bearer(context, (self._base, *self._login.values()), self._fetch_token, _is_token_refused)

    async def _fetch_token(self) -> Token:
        response = await call(self._context, "POST", f"{self._base}/auth/oauth2/token", json=self._login)
        if response.json["error"].text() == "invalid_client":
            raise misconfigured("invalid_client", "Airtel refused the client ID and secret.")
        if response.status != 200:
            raise results.error_of(response)
        lasts = response.json["expires_in"]
        return Token(response.json["access_token"].long_text(), int(lasts.decimal()) if lasts else _TOKEN_SECONDS)

    async def signing_key(self) -> RSAPublicKey | None:
        """It is shared between processes as a token is."""
        if not self._signs:
            return None
        identity = (*self.bearer.identity, *self._market.values(), "public key")
        with before_sending(), reading():
            return signing.public_key(await self._context.tokens.get(identity, self._fetch_key))

    async def _fetch_key(self) -> Token:
        response = await self._call("GET", "/v1/rsa/encryption-keys")
        if not (key := response.json["data"]["key"]):
            raise results.error_of(response)
        signing.public_key(key.long_text())  # So that one which cannot be read is not kept.
        return Token(key.long_text(), _KEY_SECONDS)

    async def prompt(self, body: bytes) -> Response:
        if key := await self.signing_key():
            return await self._call("POST", "/merchant/v2/payments/", body, signing.headers(body, key))
        return await self._call("POST", "/merchant/v1/payments/", body)

    async def pay_out(self, body: bytes) -> Response:
        return await self._call("POST", "/standard/v2/disbursements/", body)

    async def enquire(self, id: str, *, is_payout: bool) -> Response:
        path = f"/standard/v2/disbursements/{id}?transactionType=B2C" if is_payout else f"/standard/v1/payments/{id}"
        return await self._call("GET", path)

    async def _call(
        self, method: str, path: str, body: bytes | None = None, more: dict[str, str] | None = None
    ) -> Response:
        headers = {"Accept": "*/*", "Content-Type": "application/json", **self._market, **(more or {})}
        return await self.bearer.call(method, self._base + path, headers, data=body)


def _is_token_refused(response: Response) -> bool:
    return response.status in (401, 403) and response.json["error"].text() == "invalid_token"
