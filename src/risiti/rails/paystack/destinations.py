"""Where Paystack pays, how it wants each place named, and what it knows of banks and accounts."""

from risiti.common import phones
from risiti.rails import nigeria
from risiti.rails.banks import Listed, name_in
from risiti.rails.calls import reading
from risiti.rails.corridors import BANK_ACCOUNT, Corridor, Shape
from risiti.rails.destination import Destination
from risiti.rails.paystack.api import Api

_SHORTCODE = Shape(r"[0-9]{5,8}", "5 to 8 digits")
_PAYBILL = {"paybill": _SHORTCODE, "account": Shape(r"[ -~]{1,13}", "1 to 13 ASCII characters")}

# Each with the type of its recipients.
RECIPIENT_TYPES = {
    nigeria.BANKS: "nuban",
    Corridor("bank", "GH", "GHS", shapes=BANK_ACCOUNT): "ghipss",
    Corridor("phone", "GH", "GHS", networks={"mtn": "MTN", "telecel": "VOD", "airteltigo": "ATL"}): "mobile_money",
    Corridor("bank", "KE", "KES", shapes=BANK_ACCOUNT): "kepss",
    Corridor("phone", "KE", "KES", networks={"mpesa": "MPESA"}, whole_units=True): "mobile_money",
    Corridor("till", "KE", "KES", shapes={"till": _SHORTCODE}, whole_units=True): "mobile_money_business",
    Corridor("paybill", "KE", "KES", shapes=_PAYBILL, whole_units=True): "mobile_money_business",
    # There, Paystack only checks a name against an identity document that the merchant supplies.
    Corridor("bank", "ZA", "ZAR", shapes=BANK_ACCOUNT, tells_names=False): "basa",
}
CORRIDORS = tuple(RECIPIENT_TYPES)


def account_of(corridor: Corridor, to: Destination) -> dict[str, str]:
    """To Paystack, a wallet, a till and a paybill are all accounts at a bank."""
    code, number = {
        "phone": (corridor.networks.get(to.network or ""), to.phone and phones.national(to.phone)),
        "till": ("MPTILL", to.till),
        "paybill": ("MPPAYBILL", to.paybill),
        "bank": (to.bank_code, to.account),
    }[to.kind]
    return {"bank_code": str(code), "account_number": str(number)}


async def banks(api: Api, corridor: Corridor) -> list[Listed]:
    """By currency, since Paystack's documents spell the countries and the types in two ways."""
    with reading():
        return [
            Listed(row["code"].id(), row["name"].text() or "")
            async for rows in api.pages("/bank", currency=corridor.currency, use_cursor="true")
            for row in rows
            if not (row["type"].text() or "").startswith("mobile_money")
            and row["active"].value is not False
            and row["supports_transfer"].value is not False
        ]


async def holder(api: Api, corridor: Corridor, to: Destination) -> str:
    account = await api.data("GET", "/bank/resolve", params=account_of(corridor, to))
    return name_in(account["account_name"])
