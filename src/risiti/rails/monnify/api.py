"""Monnify's API: its token, its envelope, and its ways of writing times and amounts."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any

import pydantic
from pydantic_core import to_json

from risiti.common.fields import UNSPACED, Id
from risiti.common.money import Money
from risiti.rails.calls import Bearer, Response, call, misconfigured
from risiti.rails.keys import local_key
from risiti.rails.monnify.results import error_of
from risiti.rails.nigeria import ACCOUNT_NUMBER
from risiti.rails.rail import Context, Credentials, Secret, Token
from risiti.rails.wire import Field

NAIRA = "NGN"

_LIVE = "https://api.monnify.com"
_SANDBOX = "https://sandbox.monnify.com"
_LAGOS = timezone(timedelta(hours=1))

_AccountNumber = Annotated[str, pydantic.StringConstraints(pattern=ACCOUNT_NUMBER), UNSPACED]


class MonnifyCredentials(Credentials):
    api_key: Secret
    secret_key: Secret
    contract_code: Id
    wallet_account_number: _AccountNumber | None = pydantic.Field(None, description="Bank transfers are paid from it.")

    def is_live(self) -> bool | None:
        return {"MK_PROD_": True, "MK_TEST_": False}.get(self.api_key.get_secret_value()[:8])


class Api:
    def __init__(self, credentials: MonnifyCredentials, context: Context) -> None:
        self.credentials = credentials
        self.context = context
        self._base = context.base_url or (_LIVE if context.live else _SANDBOX)
        self._keys = credentials.api_key.get_secret_value(), credentials.secret_key.get_secret_value()
        self.bearer = Bearer(context, (self._base, *self._keys), self.log_in)

    async def get(self, path: str, params: Mapping[str, Any] | None = None) -> Response:
        return await self.bearer.call("GET", self._base + path, params=params)

    async def delete(self, path: str) -> Response:
        return await self.bearer.call("DELETE", self._base + path)

    async def post(self, path: str, form: Mapping[str, Any]) -> Response:
        """`Money` goes as a JSON number of naira. The encoder could write 19.99 only from a float."""
        members = (
            to_json(name) + b":" + (str(value.major).encode() if isinstance(value, Money) else to_json(value))
            for name, value in form.items()
        )
        body = b"{" + b",".join(members) + b"}"
        return await self.bearer.call("POST", self._base + path, {"Content-Type": "application/json"}, data=body)

    async def log_in(self) -> Token:
        basic = b64encode(":".join(self._keys).encode()).decode()
        url = f"{self._base}/api/v1/auth/login"
        response = await call(self.context, "POST", url, headers={"Authorization": f"Basic {basic}"})
        if response.status in (400, 401):
            mode = "live" if self.context.live else "sandbox"
            raise misconfigured("invalid_key", f"Monnify refused the API key and secret key. They must be {mode} keys.")
        session = body_of(response)
        return Token(session["accessToken"].long_text(), float(session["expiresIn"].decimal()))

    def reference_key(self, issuer: str, reference: str) -> str:
        """For a reference that the merchant chose, which another merchant may choose too."""
        return local_key(issuer, self.context.account, reference)


def payment_key(transaction_reference: str) -> str:
    return f"monnify:{transaction_reference}"


def accepted(response: Response) -> bool:
    return response.status // 100 == 2 and response.json["requestSuccessful"].value is True


def body_of(response: Response) -> Field:
    if not accepted(response):
        raise error_of(response)
    return response.json["responseBody"]


def time_of(field: Field) -> datetime | None:
    return field.time(_LAGOS) or field.time(_LAGOS, "%d/%m/%Y %I:%M:%S %p")
