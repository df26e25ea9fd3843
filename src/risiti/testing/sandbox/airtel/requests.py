"""What Airtel refuses in a prompt or a payout, and how it says so."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.amounts import in_minor

_KEEP_THEIR_ZERO = ("CG", "GA")
_TEXT, _NUMBER = (str,), (int, Decimal)
_PROMPT = {"reference": _TEXT, "subscriber.msisdn": _TEXT, "transaction.amount": _NUMBER, "transaction.id": _TEXT}
_PAYOUT = {
    **dict.fromkeys(
        ("payee.msisdn", "payee.currency", "reference", "pin", "transaction.id", "transaction.type"), _TEXT
    ),
    "transaction.amount": _NUMBER,
}


@dataclass(frozen=True, slots=True)
class Market:
    country: str
    currency: str
    dialling_code: str
    digits: int
    """How many follow the dialling code."""

    def phone(self, msisdn: str) -> str | None:
        """The whole number. Airtel takes it only without its country code, and in most countries without its 0."""
        is_trunk_zero = msisdn.startswith("0") and self.country not in _KEEP_THEIR_ZERO
        fits = re.fullmatch(f"[0-9]{{{self.digits}}}", msisdn) and not is_trunk_zero
        return self.dialling_code + msisdn if fits else None


MARKETS = {
    each.country: each
    for each in (
        Market("CD", "CDF", "243", 9),
        Market("CG", "XAF", "242", 9),
        Market("GA", "XAF", "241", 8),
        Market("KE", "KES", "254", 9),
        Market("MG", "MGA", "261", 9),
        Market("MW", "MWK", "265", 9),
        Market("NE", "XOF", "227", 8),
        Market("NG", "NGN", "234", 10),
        Market("RW", "RWF", "250", 9),
        Market("SC", "SCR", "248", 7),
        Market("TD", "XAF", "235", 8),
        Market("TZ", "TZS", "255", 9),
        Market("UG", "UGX", "256", 9),
        Market("ZM", "ZMW", "260", 9),
    )
}


def refusal(code: str, message: str) -> web.HTTPException:
    """Under HTTP 200. The older codes have a field of their own."""
    under = "result_code" if code.startswith("ESB") else "response_code"
    return raised(web.HTTPOk, status={under: code, "code": "400", "success": False, "message": message})


def router_error(code: str, message: str) -> web.HTTPException:
    return raised(web.HTTPBadRequest, status_code=code, status_message=message)


def raised(kind: type[web.HTTPException], /, **body: Any) -> web.HTTPException:
    return kind(text=json.dumps(body), content_type="application/json")


def market_of(request: web.Request) -> Market:
    if (market := MARKETS.get(request.headers.get("X-Country", ""))) is None:
        raise router_error("ROUTER006", "Invalid country")
    if request.headers.get("X-Currency") != market.currency:
        raise router_error("ROUTER112", "Invalid currency")
    return market


def prompt_in(raw: bytes, market: Market) -> dict[str, Any]:
    """As the fields of a charge."""
    body = _body(raw, _PROMPT)
    for part in (body["subscriber"], body["transaction"]):
        if part.get("country", market.country) != market.country:
            raise refusal("ESB000034", "Invalid country name")
        if part.get("currency", market.currency) != market.currency:
            raise refusal("ESB000035", "Invalid currency code")
    if (phone := market.phone(body["subscriber"]["msisdn"])) is None:
        raise refusal("ESB000033", "Invalid MSISDN length")
    return _transaction(raw, body, market, "DP00800001004") | {"payer": phone}


def payout_in(raw: bytes, market: Market) -> dict[str, Any]:
    """As the fields of a payout. Its id and reference are held to Zambia's rules, which are the strictest known."""
    body = _body(raw, _PAYOUT)
    if not (
        re.fullmatch("[A-Za-z0-9]{5,80}", body["transaction"]["id"])
        and re.fullmatch("[A-Za-z0-9]{4,64}", body["reference"])
        and body["transaction"]["type"] in ("B2C", "B2B")
    ):
        raise router_error("ROUTER003", "Invalid id, reference or type")
    if body["payee"]["currency"] != market.currency:
        raise refusal("DP00900001013", "Invalid currency")
    if (phone := market.phone(body["payee"]["msisdn"])) is None:
        raise refusal("DP00900001013", "Invalid MSISDN length")
    return _transaction(raw, body, market, "DP00900001004") | {"destination": phone}


def _body(raw: bytes, required: dict[str, Any]) -> Any:
    body = json.loads(raw, parse_float=Decimal)
    for path, kinds in required.items():
        value = body
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if type(value) not in kinds or value == "":
            raise router_error("ROUTER003", f"Mandatory parameter {path} is missing or malformed")
    return body


def _transaction(raw: bytes, body: Any, market: Market, bad_amount_code: str) -> dict[str, Any]:
    try:
        minor = in_minor(Decimal(body["transaction"]["amount"]), market.currency)
    except ValueError:
        minor = 0
    if minor <= 0:
        raise refusal(bad_amount_code, "Invalid amount")
    return {
        "id": body["transaction"]["id"],
        "amount_minor": minor,
        "currency": market.currency,
        "request": json.loads(raw),
    }
