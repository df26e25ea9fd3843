"""The banks and wallets that Paystack lists, and the accounts that it finds in them."""

import re

from aiohttp import web

from risiti.testing.sandbox import banks
from risiti.testing.sandbox.paystack.envelope import Row, error, key_of, ok

_PAGE_ROWS = 8  # Fewer than a list of Nigerian banks, so that a client must follow the cursor.
_BANKS = {"NGN": ("NG", "nuban"), "GHS": ("GH", "ghipss"), "KES": ("KE", "kepss"), "ZAR": ("ZA", "basa")}
# Each with its currency, its type and its numbers.
_WALLETS = {
    **dict.fromkeys(("MTN", "VOD", "ATL"), ("GHS", "mobile_money", r"0[25][0-9]{8}")),
    "MPESA": ("KES", "mobile_money", r"0[17][0-9]{8}"),
    **dict.fromkeys(("MPTILL", "MPPAYBILL"), ("KES", "mobile_money_business", r"[0-9]{5,8}")),
}
_ROWS: list[Row] = [
    {"code": code, "name": name, "currency": currency, "type": type}
    for currency, (country, type) in _BANKS.items()
    for code, name in banks.BANKS[country].items()
]
_ROWS += [{"code": code, "name": code, "currency": it[0], "type": it[1]} for code, it in _WALLETS.items()]


def routes() -> list[web.RouteDef]:
    return [web.get("/bank", _list), web.get("/bank/resolve", _resolve)]


def vet_recipient(body: Row) -> None:
    if missing := [name for name in ("type", "name", "account_number", "bank_code") if not body.get(name)]:
        raise error(400, f"{missing[0]} is required", "missing_params")
    wanted = body["bank_code"], body.get("currency", "NGN"), body["type"]
    if not any((row["code"], row["currency"], row["type"]) == wanted for row in _ROWS):
        raise error(400, "Bank is invalid", "invalid_bank_code")
    if not _exists(body["bank_code"], body["account_number"]):
        raise error(400, "Cannot resolve account", "invalid_bank_code")


def _exists(code: str, number: str) -> bool:
    if code in _WALLETS:
        return re.fullmatch(_WALLETS[code][2], number) is not None
    return any(banks.exists(country, code, number) for country, _ in _BANKS.values())


async def _list(request: web.Request) -> web.Response:
    key_of(request)
    currency, start = request.query.get("currency", "NGN"), int(request.query.get("next", 0))
    rows = [row | {"active": True, "supports_transfer": True} for row in _ROWS if row["currency"] == currency]
    if request.query.get("use_cursor") != "true":
        return ok("Banks retrieved", rows)
    end = start + _PAGE_ROWS
    return ok("Banks retrieved", rows[start:end], meta={"next": str(end) if end < len(rows) else None})


async def _resolve(request: web.Request) -> web.Response:
    key_of(request)
    code, number = request.query.get("bank_code", ""), request.query.get("account_number", "")
    if code in banks.BANKS["ZA"] or not _exists(code, number):
        raise error(400, "Could not resolve account name. Check parameters or try again.", "invalid_bank_code")
    return ok("Account number resolved", {"account_number": number, "account_name": banks.HOLDER})
