"""Where Flutterwave pays, what each country asks for, and what Flutterwave knows of banks and accounts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from risiti.errors import Invalid
from risiti.rails import nigeria
from risiti.rails.banks import Listed, name_in
from risiti.rails.calls import reading
from risiti.rails.corridors import BANK_ACCOUNT, Corridor, Shape, of_stored
from risiti.rails.destination import Destination, Kind
from risiti.rails.flutterwave.api import Api, FlutterwaveCredentials, data_of, serial

_WITH_BRANCHES = {"GH": "GHS", "UG": "UGX", "TZ": "TZS", "RW": "RWF", "MW": "MWK"}
_WITH_BRANCHES |= dict.fromkeys(("BJ", "CI", "SN"), "XOF") | dict.fromkeys(("CM", "GA", "TD"), "XAF")
# Each key of `meta`, with the field of the destination or of the credentials that fills it.
_RECIPIENT_META = {
    "first_name": "first_name",
    "last_name": "last_name",
    "email": "email",
    "mobile_number": "contact_phone",
    "recipient_address": "address",
}
_SENDER = {"sender": "sender_name", "sender_country": "sender_country"}
_SENDER_META: dict[tuple[Kind, str], dict[str, str]] = {
    ("phone", "KE"): _SENDER | {"mobile_number": "sender_phone"},
    ("bank", "KE"): _SENDER | {"mobile_number": "sender_phone"},
    ("bank", "TZ"): _SENDER | {"sender_address": "sender_address"},
}


def _wallets(country: str, currency: str, **networks: str) -> Corridor:
    return Corridor("phone", country, currency, ("name",), networks, whole_units=True)


def _banks(country: str, currency: str, *needs: str, shapes: Mapping[str, Shape] = BANK_ACCOUNT) -> Corridor:
    return Corridor("bank", country, currency, needs, shapes=shapes, whole_units=True)


CORRIDORS = (
    replace(nigeria.BANKS, whole_units=True),
    _wallets("GH", "GHS", mtn="MTN", telecel="VODAFONE", airteltigo="AIRTELTIGO"),
    _wallets("KE", "KES", mpesa="MPS", airtel="MPX"),
    _wallets("UG", "UGX", mtn="MTN", airtel="AIRTEL"),
    _wallets("TZ", "TZS", mpesa="VODACOM", airtel="AIRTEL", tigo="TIGO", halopesa="HALOPESA"),
    _banks("KE", "KES", "name"),
    *(_banks(country, currency, "name", "branch_code") for country, currency in _WITH_BRANCHES.items()),
    # A South African bank's code can be its initials.
    _banks("ZA", "ZAR", *_RECIPIENT_META.values(), shapes={"account": BANK_ACCOUNT["account"]}),
)


def vet_sender(credentials: FlutterwaveCredentials, currency: str, to: Destination) -> None:
    if corridor := of_stored(CORRIDORS, currency, to):
        needed = _SENDER_META.get((corridor.kind, corridor.country), {}).values()
        if missing := ", ".join(name for name in needed if getattr(credentials, name) is None):
            raise Invalid("connection", f"needs {missing} in its credentials to pay {corridor.in_words}.")


def wire_fields(credentials: FlutterwaveCredentials, currency: str, to: Destination) -> dict[str, Any]:
    """The part of a transfer that says where it goes. An empty value is one that this place does not ask for."""
    corridor = of_stored(CORRIDORS, currency, to)
    of_sender = _SENDER_META.get((corridor.kind, corridor.country), {}) if corridor else {}
    meta = {key: getattr(to, name) for key, name in _RECIPIENT_META.items()}
    meta |= {key: getattr(credentials, name) for key, name in of_sender.items()}
    return _account_of(corridor, to) | {
        "beneficiary_name": to.full_name,
        "destination_branch_code": to.branch_code,
        "meta": {key: value for key, value in meta.items() if value},
    }


def _account_of(corridor: Corridor | None, to: Destination) -> dict[str, Any]:
    if corridor and to.phone:
        return {"account_bank": corridor.networks[str(to.network)], "account_number": to.phone.removeprefix("+")}
    return {"account_bank": to.bank_code, "account_number": to.account}


async def banks(api: Api, corridor: Corridor) -> list[Listed]:
    wallets = {code for each in CORRIDORS if each.country == corridor.country for code in each.networks.values()}
    rows = data_of(await api.send("GET", f"/banks/{corridor.country}"))
    with reading():
        listed = [Listed(row["code"].id(), row["name"].text() or "", serial(row["id"])) for row in rows.each()]
    return [bank for bank in listed if bank.code not in wallets]


async def branches(api: Api, bank: Listed) -> list[Listed]:
    response = await api.send("GET", f"/banks/{bank.id}/branches")
    if response.status == 404:
        return []
    with reading():
        return [Listed(row["branch_code"].id(), row["branch_name"].text() or "") for row in data_of(response).each()]


async def holder(api: Api, corridor: Corridor, to: Destination) -> str:
    account = data_of(await api.send("POST", "/accounts/resolve", json=_account_of(corridor, to)))
    return name_in(account["account_name"])
