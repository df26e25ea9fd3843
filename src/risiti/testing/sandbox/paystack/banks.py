"""The banks and wallets that Paystack lists, and the accounts that it finds in them."""

import re

from aiohttp import web

from risiti.testing.sandbox import banks
from risiti.testing.sandbox.paystack.envelope import Row, error, key_of, ok, require

_PAGE_ROWS = 8  # Fewer than a list of Nigerian banks, so that a client must follow the cursor.
_BANKS = {"NGN": ("NG", "nuban"), "GHS": ("GH", "ghipss"), "KES": ("KE", "kepss"), "ZAR": ("ZA", "basa")}
# Each with its currency, its type and its numbers.
_WALLETS = {
    **dict.fromkeys(("MTN", "VOD", "ATL"), ("GHS", "mobile_money", r"0[25][0-9]{8}")),
    "MPESA": ("KES", "mobile_money", r"0[17][0-9]{8}"),
    **dict.fromkeys(("MPTILL", "MPPAYBILL"), ("KES", "mobile_money_business", r"[0-9]{5,8}")),
}
_COUNTRIES = {"NGN": "Nigeria", "GHS": "Ghana", "KES": "Kenya", "ZAR": "South Africa"}
_LISTED = [
    *(
        (code, name, currency, type)
        for currency, (country, type) in _BANKS.items()
        for code, name in banks.BANKS[country].items()
    ),
    *((code, code, currency, type) for code, (currency, type, _) in _WALLETS.items()),
]
_ROWS: list[Row] = [
    {"id": id, "code": code, "name": name, "slug": name.lower().replace(" ", "-"), "longcode": "", "gateway": None}
    | {"country": _COUNTRIES[currency], "currency": currency, "type": type, "active": True, "supports_transfer": True}
    | dict.fromkeys(("pay_with_bank", "available_for_direct_debit", "is_deleted"), False)
    | dict.fromkeys(("createdAt", "updatedAt"), "2020-01-01T00:00:00.000Z")
    for id, (code, name, currency, type) in enumerate(_LISTED, 1)
]


def routes() -> list[web.RouteDef]:
    return [web.get("/bank", _list), web.get("/bank/resolve", _resolve)]


def details_of(recipient: Row) -> Row:
    """The account that a new recipient names. Raises if there is none."""
    require(recipient, "type", "name", "account_number", "bank_code")
    code, number = recipient["bank_code"], recipient["account_number"]
    wanted = code, recipient.get("currency", "NGN"), recipient["type"]
    if (bank := next((row for row in _ROWS if (row["code"], row["currency"], row["type"]) == wanted), None)) is None:
        raise error(400, "Bank is invalid", "invalid_bank_code")
    if not _exists(code, str(number)):
        raise error(400, "Cannot resolve account", "invalid_bank_code")
    holder = {"account_number": number, "account_name": banks.HOLDER, "authorization_code": None}
    return holder | {"bank_code": code, "bank_name": bank["name"]}


def _exists(code: str, number: str) -> bool:
    if code in _WALLETS:
        return re.fullmatch(_WALLETS[code][2], number) is not None
    return any(banks.exists(country, code, number) for country, _ in _BANKS.values())


async def _list(request: web.Request) -> web.Response:
    key_of(request)
    asked = {name: request.query[name].lower() for name in ("country", "currency", "type") if name in request.query}
    rows = [row for row in _ROWS if all(row[name].lower() == it for name, it in (asked or {"currency": "ngn"}).items())]
    if request.query.get("use_cursor") != "true":
        return ok("Banks retrieved", rows)
    start = int(request.query.get("next", 0))
    end = start + _PAGE_ROWS
    return ok("Banks retrieved", rows[start:end], meta={"next": str(end) if end < len(rows) else None})


async def _resolve(request: web.Request) -> web.Response:
    key_of(request)
    code, number = request.query.get("bank_code", ""), request.query.get("account_number", "")
    if code in banks.BANKS["ZA"] or not _exists(code, number):
        raise error(400, "Could not resolve account name. Check parameters or try again.", "invalid_bank_code")
    bank_id = next(row["id"] for row in _ROWS if row["code"] == code)
    return ok("Account number resolved", {"account_number": number, "account_name": banks.HOLDER, "bank_id": bank_id})
