"""The banks and wallets that Flutterwave lists, and what a transfer to each country must carry."""

import re

from aiohttp import web

from risiti.testing.sandbox import banks
from risiti.testing.sandbox.flutterwave.envelope import Row, error, key_of, ok

_COUNTRIES = {"NGN": "NG", "GHS": "GH", "KES": "KE", "UGX": "UG", "TZS": "TZ", "RWF": "RW", "MWK": "MW", "ZAR": "ZA"}
_COUNTRIES |= {"XOF": "BJ CI SN", "XAF": "CM GA TD"}
_WALLETS = {
    "GH": ("MTN", "VODAFONE", "AIRTELTIGO"),
    "KE": ("MPS", "MPX"),
    "UG": ("MTN", "AIRTEL"),
    "TZ": ("AIRTEL", "HALOPESA", "TIGO", "VODACOM"),
}
_CALLING_CODES = {"GH": "233", "KE": "254", "UG": "256", "TZ": "255"}
_WITHOUT_BRANCHES = ("NG", "KE", "ZA")
_KENYAN_SENDER = ("sender", "sender_country", "mobile_number")
_WALLET_META = {"KE": _KENYAN_SENDER}
_BANK_META = {
    "KE": _KENYAN_SENDER,
    "TZ": ("sender", "sender_country", "sender_address"),
    "ZA": ("first_name", "last_name", "email", "mobile_number", "recipient_address"),
}
# A bank's place in this list is its id.
_LISTED = [
    (country, code, name)
    for country, names in banks.BANKS.items()
    for code, name in (names | {code: f"{code} Mobile Money" for code in _WALLETS.get(country, ())}).items()
]


def routes() -> list[web.RouteDef]:
    return [
        web.get("/v3/banks/{country}", _list),
        web.get("/v3/banks/{id:[0-9]+}/branches", _branches),
        web.post("/v3/accounts/resolve", _resolve),
    ]


def vet_transfer(body: Row) -> None:
    code, countries = body["account_bank"], _COUNTRIES.get(body["currency"], "").split()
    country = next((country for country, known, _ in _LISTED if country in countries and known == code), None)
    if country is None:
        raise error(400, "Unknown bank code")
    is_wallet, meta = code in _WALLETS.get(country, ()), body.get("meta") or {}
    for name in (_WALLET_META if is_wallet else _BANK_META).get(country, ()):
        if not meta.get(name):
            raise error(400, f"meta.{name} is required")
    if is_wallet and not body.get("beneficiary_name"):
        raise error(400, "beneficiary_name is required")
    has_branch = body.get("destination_branch_code") in banks.branches_of(code)
    if not (is_wallet or country in _WITHOUT_BRANCHES or has_branch):
        raise error(400, "A valid destination_branch_code is required")
    if not _exists(country, code, str(body["account_number"])):
        raise error(400, "Account resolve failed")


def _exists(country: str, code: str, number: str) -> bool:
    if code in _WALLETS.get(country, ()):
        return re.fullmatch(_CALLING_CODES[country] + "[0-9]{9}", number) is not None
    return banks.exists(country, code, number)


async def _list(request: web.Request) -> web.Response:
    key_of(request)
    asked = request.match_info["country"]
    if asked not in banks.BANKS:
        raise error(404, "No banks found for country code")
    rows = [{"id": id, "code": it[1], "name": it[2]} for id, it in enumerate(_LISTED, 1) if it[0] == asked]
    return ok("Banks fetched successfully", rows)


async def _branches(request: web.Request) -> web.Response:
    key_of(request)
    country, code, _ = dict(enumerate(_LISTED, 1)).get(int(request.match_info["id"]), ("", "", ""))
    if country in _WITHOUT_BRANCHES or code not in banks.BANKS.get(country, ()):
        raise error(404, "No branches found for specified bank id")
    rows = [{"branch_code": branch, "branch_name": name} for branch, name in banks.branches_of(code).items()]
    return ok("Bank branches fetched successfully", rows)


async def _resolve(request: web.Request) -> web.Response:
    """Only in Nigeria and Ghana, since no source shows it working elsewhere."""
    key_of(request)
    body = await request.json()
    code, number = body.get("account_bank", ""), body.get("account_number", "")
    if not any(_exists(country, code, number) for country in ("NG", "GH")):
        raise error(400, "Sorry, that account number is invalid, please check and try again")
    return ok("Account details fetched", {"account_number": number, "account_name": banks.HOLDER})
