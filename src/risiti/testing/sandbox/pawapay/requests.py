"""What pawaPay refuses in a request to move money, and how it says so."""

import json
import re
from decimal import Decimal
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.amounts import in_minor
from risiti.testing.sandbox.pawapay import markets

LEAST, MOST = 1, 20_000_000
"""In major units. Each real account has limits of its own."""

_UUID4 = r"(?i)[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
_PATTERNS = {
    "depositId": _UUID4,
    "payoutId": _UUID4,
    "refundId": _UUID4,
    "amount": r"(0|[1-9][0-9]{0,17})(\.[0-9]{0,3}[1-9])?",
    "currency": r"[A-Z]{3}",
    "customerMessage": r"[A-Za-z0-9 ]{4,22}",
    "clientReferenceId": r".+",
}
_REQUIRED = {
    "deposit": {"depositId", "amount", "currency", "payer"},
    "payout": {"payoutId", "amount", "currency", "recipient"},
    "refund": {"refundId", "depositId", "amount", "currency"},
}
_MOST_METADATA = 10


class Rejected(Exception):
    """It is answered under HTTP 200, and its id is not stored."""

    def __init__(self, code: str, message: str) -> None:
        self.reason = reason(code, message)


def reason(code: str, message: str) -> dict[str, Any]:
    return {"failureReason": {"failureCode": code, "failureMessage": message}}


def error(kind: type[web.HTTPError], code: str, message: str, **more: str) -> web.HTTPError:
    return kind(text=json.dumps({**more, **reason(code, message)}), content_type="application/json")


def _bad(code: str, message: str) -> web.HTTPError:
    return error(web.HTTPBadRequest, code, message, status="REJECTED")


async def _object_in(request: web.Request) -> dict[str, Any]:
    try:
        body = await request.json()
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise _bad("INVALID_INPUT", "The body could not be parsed.")
    return body


async def phone_to_predict(request: web.Request) -> str:
    """Its digits. This call alone takes a number however it is written."""
    _require_fields(body := await _object_in(request), {"phoneNumber"})
    return "".join(filter(str.isdecimal, str(body["phoneNumber"])))


async def body_of(request: web.Request, kind: str) -> dict[str, Any]:
    body = await _object_in(request)
    optional = {"clientReferenceId", "metadata", *(() if kind == "refund" else ("customerMessage",))}
    _require_fields(body, _REQUIRED[kind], optional)
    for name in body.keys() & _PATTERNS.keys():
        if not isinstance(body[name], str) or not re.fullmatch(_PATTERNS[name], body[name]):
            raise _bad("INVALID_PARAMETER", f"The value of '{name}' is invalid.")
    for name in body.keys() & {"payer", "recipient"}:
        _require_fields(body[name], {"type", "accountDetails"})
        _require_fields(details := body[name]["accountDetails"], {"phoneNumber", "provider"})
        if body[name]["type"] != "MMO" or not all(isinstance(each, str) for each in details.values()):
            raise _bad("INVALID_PARAMETER", f"The value of '{name}' is invalid.")
    metadata_of(body)
    return body


def _require_fields(part: Any, required: set[str], optional: set[str] | None = None) -> None:
    given = set(part) if isinstance(part, dict) else set()
    if missing := required - given:
        raise _bad("MISSING_PARAMETER", f"The parameter '{min(missing)}' is missing.")
    if extra := given - required - (optional or set()):
        raise _bad("UNSUPPORTED_PARAMETER", f"The parameter '{min(extra)}' is not supported.")


def metadata_of(body: dict[str, Any]) -> dict[str, Any]:
    """It is sent as a list of objects, and comes back as one."""
    fields = body.get("metadata", [])
    if not isinstance(fields, list) or len(fields) > _MOST_METADATA or not all(isinstance(it, dict) for it in fields):
        raise _bad("INVALID_PARAMETER", "The value of 'metadata' is invalid.")
    pairs = [pair for field in fields for pair in field.items() if pair[0] != "isPII"]
    if len(dict(pairs)) < len(pairs):
        raise _bad("DUPLICATE_METADATA_FIELD", "A metadata field is repeated.")
    return dict(pairs)


def amount_minor(body: dict[str, Any], kind: str, wallet: dict[str, str]) -> int:
    """Raises Rejected unless this wallet can take the request's amount."""
    provider, currency, major = wallet["provider"], body["currency"], Decimal(body["amount"])
    if (market := markets.of_provider(provider)) is None:
        raise Rejected("INVALID_PROVIDER", "The provider is not valid.")
    if markets.of_phone(wallet["phoneNumber"]) is not market:
        raise Rejected("INVALID_PHONE_NUMBER", f"The phone number is not valid for {provider}.")
    if currency not in market.currencies:
        raise Rejected("INVALID_CURRENCY", f"{provider} does not support {currency}.")
    if major % (Decimal("0.01") if markets.has_decimals(provider, currency, kind) else 1):
        raise Rejected("INVALID_AMOUNT", f"The amount has more decimal places than {provider} supports.")
    if not LEAST <= major <= MOST:
        raise Rejected("AMOUNT_OUT_OF_BOUNDS", f"The amount must be from {LEAST} to {MOST}.")
    if kind == "deposit" and provider in markets.AUTH_TYPES:
        raise _bad("MISSING_PARAMETER", f"{provider} needs the parameters of {markets.AUTH_TYPES[provider]}.")
    return in_minor(major, currency)
