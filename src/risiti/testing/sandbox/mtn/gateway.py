"""What stands before MTN's wallets: API users, subscription keys, tokens and target environments."""

import json
import re
import secrets
from base64 import b64decode
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from aiohttp import web

from risiti.common.clock import Clock
from risiti.testing.sandbox.naming import account_behind
from risiti.testing.sandbox.simulator import is_wrong

_TOKEN_SECONDS = 3600
UUID_4 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", re.IGNORECASE)

# Each target environment's dialling code and currencies.
_TARGETS = {
    "sandbox": ("", "EUR"),
    "mtnuganda": ("256", "UGX"),
    "mtnghana": ("233", "GHS"),
    "mtnzambia": ("260", "ZMW"),
    "mtnnigeria": ("234", "NGN"),
    "mtnrwanda": ("250", "RWF"),
    "mtncameroon": ("237", "XAF"),
    "mtncongo": ("242", "XAF"),
    "mtnivorycoast": ("225", "XOF"),
    "mtnbenin": ("229", "XOF"),
    "mtnguineaconakry": ("224", "GNF"),
    "mtnswaziland": ("268", "SZL"),
    "mtnsouthafrica": ("27", "ZAR"),
    "mtnliberia": ("231", "LRD", "USD"),
    "mtnsouthsudan": ("211", "SSP"),
}


@dataclass(frozen=True, slots=True)
class Caller:
    account: str
    target: str

    @property
    def dialling_code(self) -> str:
        return _TARGETS[self.target][0]

    @property
    def currencies(self) -> tuple[str, ...]:
        return _TARGETS[self.target][1:]


def error(kind: type[web.HTTPError], code: str, message: str) -> web.HTTPError:
    return _json_error(kind, code=code, message=message)


def _json_error(kind: type[web.HTTPError], **body: Any) -> web.HTTPError:
    return kind(text=json.dumps(body), content_type="application/json")


def duplicate() -> web.HTTPError:
    return error(web.HTTPConflict, "RESOURCE_ALREADY_EXIST", "That reference id has been used.")


def not_found() -> web.HTTPError:
    return error(web.HTTPNotFound, "RESOURCE_NOT_FOUND", "There is no such resource.")


def reference_of(request: web.Request) -> str:
    if not UUID_4.fullmatch(reference := request.headers.get("X-Reference-Id", "")):
        raise web.HTTPBadRequest(text="")
    return reference.lower()


class Gateway:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.tokens: dict[str, tuple[str, str, datetime]] = {}
        """The account, the product and the end of each."""
        self.callback_hosts: dict[str, str] = {}
        """By account. One that is not here may name any host, so that loopback works."""
        self._targets: dict[str, str] = {}
        self._products: dict[str, str] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1_0/apiuser", self._create_user),
            web.post("/v1_0/apiuser/{user}/apikey", self._create_key),
            web.post("/{product:collection|disbursement}/token/", self._issue_token),
        ]

    def subscribe(self, product: str) -> str:
        """A subscription key that opens this product and no other."""
        key = secrets.token_hex(16)
        self._products[key] = product
        return key

    def authorize(self, request: web.Request) -> Caller:
        self._admit(request)
        account, product, ends_at = self.tokens.get(_after("Bearer ", request), ("", "", self._clock.now()))
        if product != request.match_info["product"] or ends_at <= self._clock.now():
            raise web.HTTPUnauthorized(text="")
        target = request.headers.get("X-Target-Environment", "")
        # An API user belongs to one country. Here, that is the first one that it names.
        if target not in _TARGETS or self._targets.setdefault(account, target) != target:
            raise error(web.HTTPInternalServerError, "NOT_ALLOWED_TARGET_ENVIRONMENT", "That target is not allowed.")
        return Caller(account, target)

    def _admit(self, request: web.Request) -> None:
        if "python-requests" in request.headers.get("User-Agent", ""):
            raise web.HTTPForbidden(text="<html>Forbidden</html>", content_type="text/html")
        key, product = request.headers.get("Ocp-Apim-Subscription-Key", ""), request.match_info.get("product")
        if is_wrong(key) or (product and self._products.get(key, product) != product):
            raise _json_error(web.HTTPUnauthorized, statusCode=401, message="The subscription key is not valid.")

    async def _issue_token(self, request: web.Request) -> web.Response:
        self._admit(request)
        if await request.read() or "X-Target-Environment" not in request.headers:
            raise web.HTTPBadRequest(text="")
        user, _, key = b64decode(_after("Basic ", request)).decode().partition(":")
        if is_wrong(user) or is_wrong(key):
            raise _json_error(web.HTTPUnauthorized, error="invalid_client")
        token, ends_at = secrets.token_urlsafe(48), self._clock.now() + timedelta(seconds=_TOKEN_SECONDS)
        self.tokens[token] = account_behind(user), request.match_info["product"], ends_at
        return web.json_response({"access_token": token, "token_type": "access_token", "expires_in": _TOKEN_SECONDS})

    async def _create_user(self, request: web.Request) -> web.Response:
        self._admit(request)
        user, host = reference_of(request), (await request.json())["providerCallbackHost"]
        if user in self.callback_hosts:
            raise duplicate()
        if not re.fullmatch(r"([\w-]+\.)*[A-Za-z][\w-]*", str(host)):  # A name, and neither an IP nor a URL.
            raise web.HTTPBadRequest(text="")
        self.callback_hosts[user], self._targets[user] = host, "sandbox"
        return web.Response(status=201)

    async def _create_key(self, request: web.Request) -> web.Response:
        self._admit(request)
        if request.match_info["user"].lower() not in self.callback_hosts:
            raise not_found()
        return web.json_response({"apiKey": secrets.token_hex(16)}, status=201)


def _after(scheme: str, request: web.Request) -> str:
    given = request.headers.get("Authorization", "")
    return given.removeprefix(scheme) if given.startswith(scheme) else ""
