"""Kopo Kopo's API: its token, its errors, and the way in which it names what it has made."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import Field, StringConstraints

from risiti.common.fields import UNSPACED
from risiti.rails.calls import Bearer, ProviderError, Response, call, misconfigured, unknown
from risiti.rails.notice import Doubt, Failure
from risiti.rails.rail import BusinessNumber, Context, Credentials, Secret, Token

_LIVE = "https://api.kopokopo.com"
_SANDBOX = "https://sandbox.kopokopo.com"
_JSON = {"Accept": "application/json"}
_LAST_SEGMENT = re.compile(r"/([0-9A-Za-z-]{1,64})/?$")

_Till = Annotated[str, StringConstraints(to_upper=True, pattern=r"^[Kk]?[0-9]{4,10}$"), UNSPACED]


class KopoKopoCredentials(Credentials):
    client_id: Secret
    client_secret: Secret
    api_key: Secret = Field(description="Signs webhooks. It is not the client secret.")
    till_number: _Till = Field(description="A till, or an online payments account, which starts with K.")
    api_version: Literal["v1", "v2"] = "v2"

    def account(self) -> str:
        return self.till_number.removeprefix("K")

    def business_number(self) -> BusinessNumber | None:
        """An online payments account takes only prompts."""
        return None if self.till_number.startswith("K") else BusinessNumber(self.till_number, "KES", is_till=True)


class Api:
    def __init__(self, credentials: KopoKopoCredentials, context: Context) -> None:
        self.credentials = credentials
        self.context = context
        self._base = context.base_url or (_LIVE if context.live else _SANDBOX)
        self._root = f"{self._base}/api/{credentials.api_version}"
        self._app = {
            "client_id": credentials.client_id.get_secret_value(),
            "client_secret": credentials.client_secret.get_secret_value(),
        }
        self.bearer = Bearer(context, (self._base, *self._app.values()), self._fetch_token)

    @property
    def scope(self) -> dict[str, str]:
        return {"scope": "till", "scope_reference": self.credentials.till_number}

    async def create(self, collection: str, body: Any) -> str:
        return id_of_new(await self.post(collection, body))

    async def post(self, collection: str, body: Any) -> Response:
        return await self.bearer.call("POST", f"{self._root}/{collection}", _JSON, json=body)

    async def get(self, collection: str, id: str) -> Response:
        return await self.bearer.call("GET", f"{self._root}/{collection}/{quote(id, safe='')}", _JSON)

    def doubt(self, till: str | None) -> Doubt | None:
        """Kopo Kopo writes the same till with and without its K."""
        if (till or "").upper().removeprefix("K") == self.credentials.account():
            return None
        return Doubt("foreign_account", f"It names till {till}, but this one is {self.credentials.till_number}.")

    async def _fetch_token(self) -> Token:
        form = {**self._app, "grant_type": "client_credentials"}
        response = await call(self.context, "POST", f"{self._base}/oauth/token", headers=_JSON, data=form)
        if response.status in (400, 401):
            mode = "production" if self.context.live else "sandbox"
            raise misconfigured(
                response.json["error"].text() or f"http_{response.status}",
                f"Kopo Kopo refused the client id and secret. They must be those of a {mode} application.",
            )
        if response.status != 200:
            raise error_of(response)
        return Token(response.json["access_token"].long_text(), float(response.json["expires_in"].decimal()))


def id_of_new(response: Response) -> str:
    """The new thing's URL is not kept, so that our token goes to no host that a reply names."""
    if response.status // 100 != 2:
        raise error_of(response)
    if not (found := _LAST_SEGMENT.search(response.headers.get("Location", ""))):
        raise unknown("unreadable_reply", "The reply has no Location header.")
    return found[1]


def error_of(response: Response) -> ProviderError:
    code, said = response.json["error_code"].text(), response.json["error_message"].text()
    words = (said or "").lower()
    # These two are about one payer, and say nothing of the connection's health.
    if response.status == 429 and "pending request for the phone number" in words:
        busy = "Your phone already has an M-Pesa request open. Finish it, then try again."
        return ProviderError(Failure("decline", code, busy, said))
    if response.status == 400 and "phone" in words:
        return ProviderError(Failure("decline", code, "That phone number cannot pay by M-Pesa.", said))
    return response.error(code, said)
