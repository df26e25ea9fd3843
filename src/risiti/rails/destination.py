"""Where a payout goes."""

from dataclasses import asdict, dataclass
from typing import Literal

Kind = Literal["phone", "till", "paybill", "bank"]

NAMING: dict[Kind, tuple[str, ...]] = {
    "phone": ("phone",),
    "till": ("till",),
    "paybill": ("paybill", "account"),
    "bank": ("bank_code", "account"),
}
"""The fields that say whose the money becomes. Two destinations that agree in these are the same recipient."""

# A wallet's network goes by one name on every rail. The phone number gives its country.
_NETWORK_TITLES = {
    "mpesa": "M-Pesa",
    "mtn": "MTN MoMo",
    "airtel": "Airtel Money",
    "airteltigo": "AirtelTigo Money",
    "telecel": "Telecel Cash",
    "tigo": "Tigo Pesa",
    "halopesa": "HaloPesa",
    "orange": "Orange Money",
    "moov": "Moov Money",
    "free": "Free Money",
    "tnm": "TNM Mpamba",
}


def network_title(name: str) -> str:
    return _NETWORK_TITLES.get(name, name.title())


@dataclass(frozen=True, slots=True)
class Destination:
    """It has the fields of one entry of `NAMING`, and whatever its corridor needs besides. Phones are in E.164."""

    phone: str | None = None
    paybill: str | None = None
    till: str | None = None
    bank_code: str | None = None
    account: str | None = None
    name: str | None = None
    network: str | None = None
    country: str | None = None
    branch_code: str | None = None
    first_name: str | None = None
    last_name: str | None = None
    email: str | None = None
    contact_phone: str | None = None
    address: str | None = None

    @property
    def kind(self) -> Kind:
        return "phone" if self.phone else "till" if self.till else "paybill" if self.paybill else "bank"

    @property
    def full_name(self) -> str | None:
        return self.name or " ".join(filter(None, (self.first_name, self.last_name))) or None

    def given(self) -> dict[str, str]:
        return {field: value for field, value in asdict(self).items() if value is not None}
