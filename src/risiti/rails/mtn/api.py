"""MTN's API. Each product has its own subscription key, token and balance."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Any, Literal

from yarl import URL

from risiti.common.money import Money
from risiti.rails.calls import Bearer, Response, call, misconfigured, reading
from risiti.rails.mtn.credentials import MtnCredentials
from risiti.rails.mtn.markets import SANDBOX
from risiti.rails.mtn.reasons import error_of, refusal_of
from risiti.rails.rail import Context, Token
from risiti.rails.wire import Field

Product = Literal["collection", "disbursement"]

NO_DISBURSEMENT = "Payouts and refunds need the subscription key of MTN's Disbursement product."
_NOT_IN_SANDBOX = (
    "A test tenant reaches only MTN's sandbox. "
    "Set target_environment to sandbox, or base_url to the simulator from `risiti sandbox`."
)
_SANDBOX_HOST = "sandbox.momodeveloper.mtn.com"
_RENEW_EARLY_SECONDS = 600  # As MTN advises.


@dataclass(frozen=True, slots=True)
class Operation:
    product: Product
    name: str
    """In MTN's paths, and the topic of its callback URL."""

    @property
    def is_payout(self) -> bool:
        return self.product == "disbursement"


PAYMENT = Operation("collection", "requesttopay")
TRANSFER = Operation("disbursement", "transfer")
REFUND = Operation("disbursement", "refund")
OPERATIONS = {each.name: each for each in (PAYMENT, TRANSFER, REFUND)}


class Api:
    def __init__(self, credentials: MtnCredentials, context: Context) -> None:
        self._credentials = credentials
        self._context = context
        self._base = context.base_url or f"https://{credentials.live_host if context.live else _SANDBOX_HOST}"
        self.is_mtns_sandbox = not (context.live or context.base_url)
        keys = {"collection": credentials.collection_key, "disbursement": credentials.disbursement_key}
        self._keys = {product: key.get_secret_value() for product, key in keys.items() if key}

    @property
    def set_up_problem(self) -> str | None:
        return _NOT_IN_SANDBOX if self.is_mtns_sandbox and self._credentials.target_environment != SANDBOX else None

    @property
    def callback_host(self) -> str | None:
        """None if no callback is asked for. MTN refuses a whole request over a URL that it would not call."""
        url = URL(self._context.callback_url(PAYMENT.name))
        if not self._credentials.callbacks or (self._context.live and url.scheme != "https"):
            return None
        with suppress(ValueError):
            if ip_address(url.host or "") and not self._context.base_url:
                return None
        return url.host

    def bearer(self, product: Product) -> Bearer:
        if self.set_up_problem:
            raise misconfigured("not_in_sandbox", self.set_up_problem)
        if product not in self._keys:
            raise misconfigured("no_disbursement_key", NO_DISBURSEMENT)
        identity = (self._base, product, self._login, *self._headers(product).values())
        return Bearer(self._context, identity, partial(self._fetch_token, product))

    async def start(self, operation: Operation, reference: str, attempt_id: str, form: Mapping[str, Any]) -> None:
        """Returns only if MTN has queued the request."""
        headers = {"X-Reference-Id": reference}
        if self.callback_host:
            headers["X-Callback-Url"] = self._context.callback_url(operation.name, attempt_id)
        # A result does not repeat the header, so the reference goes in the body too.
        body = {"externalId": reference, **form}
        response = await self._call(operation.product, "POST", operation.name, headers, json=body)
        if response.status != 202:
            raise refusal_of(response, is_payout=operation.is_payout)

    async def status(self, operation: Operation, reference: str) -> Response | None:
        """None if MTN knows no such request. A 404 without MTN's code is its gateway's, and says nothing."""
        response = await self._call(operation.product, "GET", f"{operation.name}/{reference}")
        if (response.status, response.json["code"].text()) == (404, "RESOURCE_NOT_FOUND"):
            return None
        return _ok(response)

    async def get(self, product: Product, path: str) -> Field:
        return _ok(await self._call(product, "GET", path)).json

    async def balance(self, product: Product) -> Money:
        account = await self.get(product, "account/balance")
        with reading():
            return account["availableBalance"].money(account["currency"].id())

    async def _call(
        self, product: Product, method: str, path: str, headers: Mapping[str, str] | None = None, **options: Any
    ) -> Response:
        bearer, url = self.bearer(product), f"{self._base}/{product}/v1_0/{path}"
        return await bearer.call(method, url, {**self._headers(product), **(headers or {})}, **options)

    @property
    def _login(self) -> str:
        return f"{self._credentials.api_user}:{self._credentials.api_key.get_secret_value()}"

    def _headers(self, product: Product) -> dict[str, str]:
        target = self._credentials.target_environment
        return {"Ocp-Apim-Subscription-Key": self._keys[product], "X-Target-Environment": target}

    async def _fetch_token(self, product: Product) -> Token:
        headers = self._headers(product) | {"Authorization": f"Basic {b64encode(self._login.encode()).decode()}"}
        response = await call(self._context, "POST", f"{self._base}/{product}/token/", headers=headers)
        if response.status == 401 and response.json["error"]:
            raise misconfigured("invalid_client", "MTN refused the API user and API key.")
        if response.status == 401:
            raise misconfigured("invalid_subscription_key", f"MTN refused the {product} key.")
        token = _ok(response).json
        seconds = float(token["expires_in"].decimal())
        return Token(token["access_token"].long_text(), max(seconds - _RENEW_EARLY_SECONDS, seconds / 2))


def _ok(response: Response) -> Response:
    if response.status != 200:
        raise error_of(response)
    return response
