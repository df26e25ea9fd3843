"""A network is what money rides on, such as M-Pesa. Several providers can report the same money on one network.

Code outside the rails knows a network only through these values.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import phonenumbers
from phonenumbers import carrier

from risiti.common import countries, phones
from risiti.rails import safaricom, safaricom_sms, wallet_codes

# The phone companies whose numbers a network serves, as `phonenumbers` begins their names. By network, or by brand.
_CARRIERS = {
    "airtel": ("airtel", "warid"),
    "airtel-rw": ("airtel", "tigo"),
    "airteltigo": ("at", "airtel", "tigo"),
    "free": ("yas", "free"),
    "halopesa": ("viettel", "halotel"),
    "moov": ("moov", "libertis", "onatel"),
    "mpesa": ("safaricom", "vodacom"),
    "mtn": ("mtn", "swazi mtn", "areeba", "lonestar"),
    "telecel": ("telecel", "vodafone"),
    "tigo": ("yas", "tigo", "zantel"),
    "wave": (),
}


def carrier_of(phone: str) -> str:
    """The company that first gave out an E.164 number, or nothing if its first digits are too new to tell."""
    return carrier.name_for_number(phonenumbers.parse(phone), "en")


def _unknown(_: str | None) -> None:
    """The default for a fact that a network may not have."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Network:
    name: str
    """Stored on receipts, and the first part of the key `<name>:<code>`."""
    title: str
    country: str
    currency: str
    read_code: Callable[[str], str]
    """A code as it is stored, from one as it was typed. Raises ValueError for text that is no code."""
    reverses_only_whole: bool
    """If so, two reports of reversing one payment are always the same reversal."""
    phone_in_words: str
    """Completes "must be …", for a payer who mistypes their number."""

    answered_declines: tuple[str, ...] = ()
    """The codes of failures that show that the phone's holder answered the prompt, such as a wrong PIN."""
    codes_in: Callable[[str], list[str]] = lambda _: []
    """All that could be a code in text that someone typed or pasted, such as the payer's SMS."""
    likeliest_code_in: Callable[[str], str | None] = _unknown
    account_in: Callable[[str], str | None] = _unknown
    """The account that a payer's SMS says was paid."""
    day_of: Callable[[str], date | None] = _unknown
    """The date that a code has in it."""
    payer_phone: Callable[[str | None], str | None] = lambda number: number
    """A payer's number as it is shown, from the number as the network reports it."""
    payer_key: Callable[[str | None], str | None] = _unknown
    """A `Movement.payer_key` that is the same whether the network reports the number whole or hashed."""
    phones_like: Callable[[str], str | None] = _unknown
    """From a number that the network has masked, a LIKE pattern for the E.164 numbers that it could be."""

    def is_code(self, text: str | None) -> bool:
        try:
            self.read_code(text or "")
        except ValueError:
            return False
        return True

    def key(self, code: str) -> str:
        return f"{self.name}:{code}"

    @property
    def brand(self) -> str:
        return self.name.partition("-")[0]

    @property
    def carriers(self) -> tuple[str, ...]:
        return _CARRIERS.get(self.name, _CARRIERS.get(self.brand, (self.brand,)))

    def issued(self, phone: str) -> bool:
        """By its first digits. Its holder may have taken it to another network since."""
        return phones.country_of_mobile(phone) == self.country and carrier_of(phone).lower().startswith(self.carriers)

    @property
    def full_title(self) -> str:
        return f"{self.title} in {countries.name_of(self.country)}"


MPESA = Network(
    name=safaricom.NETWORK,
    title="M-Pesa",
    country="KE",
    currency="KES",
    read_code=safaricom.receipt_code,
    reverses_only_whole=True,
    phone_in_words="a Kenyan mobile number, like 0712345678",
    answered_declines=safaricom.ANSWERED_DECLINES,
    codes_in=safaricom_sms.codes_in,
    likeliest_code_in=safaricom_sms.likeliest_code_in,
    account_in=safaricom_sms.account_in,
    day_of=safaricom.day_of,
    payer_phone=safaricom.payer_phone,
    payer_key=safaricom.payer_key,
    phones_like=safaricom.phones_like,
)

# Each country's currency, and a mobile number as people there write it.
_MARKETS = {
    "BF": ("XOF", "70123456"),
    "BJ": ("XOF", "0197123456"),
    "CD": ("CDF", "0991234567"),
    "CG": ("XAF", "061234567"),
    "CI": ("XOF", "0512345678"),
    "CM": ("XAF", "671234567"),
    "ET": ("ETB", "0712345678"),
    "GA": ("XAF", "074123456"),
    "GH": ("GHS", "0241234567"),
    "GN": ("GNF", "661234567"),
    "KE": ("KES", "0733123456"),
    "LR": ("LRD", "0881234567"),
    "LS": ("LSL", "58123456"),
    "MG": ("MGA", "0331234567"),
    "MW": ("MWK", "0991234567"),
    "MZ": ("MZN", "841234567"),
    "NE": ("XOF", "96123456"),
    "NG": ("NGN", "08031234567"),
    "RW": ("RWF", "0781234567"),
    "SC": ("SCR", "2712345"),
    "SL": ("SLE", "076123456"),
    "SN": ("XOF", "771234567"),
    "SS": ("SSP", "0921234567"),
    "SZ": ("SZL", "76123456"),
    "TD": ("XAF", "66123456"),
    "TZ": ("TZS", "0754123456"),
    "UG": ("UGX", "0772123456"),
    "ZA": ("ZAR", "0831234567"),
    "ZM": ("ZMW", "0961234567"),
}


def _brand(name: str, title: str, read_code: Callable[[str], str], markets: str) -> dict[str, Network]:
    """A brand's networks, by country. They are named like `mtn-ug`, since a code is unique in one country only."""
    return {
        country: Network(
            name=f"{name}-{country.lower()}",
            title=title,
            country=country,
            currency=_MARKETS[country][0],
            read_code=read_code,
            reverses_only_whole=False,
            phone_in_words=f"a mobile number in {countries.name_of(country)}, like {_MARKETS[country][1]}",
        )
        for country in markets.split()
    }


MTN = _brand("mtn", "MTN MoMo", wallet_codes.mtn_code, "UG RW GH ZM NG CM CG CI BJ GN LR SS SZ ZA")
AIRTEL = _brand("airtel", "Airtel Money", wallet_codes.airtel_code, "UG KE TZ RW ZM MW NG CD CG GA TD NE MG SC")
# These share a name and a shape of code with Kenya's M-Pesa, and nothing else.
MPESA_ABROAD = _brand("mpesa", "M-Pesa", safaricom.receipt_code, "TZ CD MZ LS ET")
_OTHERS = [
    _brand(name, title, wallet_codes.other_code, markets)
    for name, title, markets in (
        ("airteltigo", "AirtelTigo Money", "GH"),
        ("free", "Free Money", "SN"),
        ("halopesa", "HaloPesa", "TZ"),
        ("moov", "Moov Money", "BJ BF CI GA"),
        ("movitel", "Movitel", "MZ"),
        ("orange", "Orange Money", "BF CD CI CM SL SN"),
        ("telecel", "Telecel Cash", "GH"),
        ("tigo", "Tigo Pesa", "TZ"),
        ("tnm", "TNM Mpamba", "MW"),
        ("wave", "Wave", "CI SN"),
        ("zamtel", "Zamtel", "ZM"),
    )
]

_ALL = (MPESA, *(network for brand in (MTN, AIRTEL, MPESA_ABROAD, *_OTHERS) for network in brand.values()))
NETWORKS = {network.name: network for network in _ALL}


class Ambiguous(ValueError):
    """A code has the shape of several networks' codes. Under the wrong one, its money would be booked twice."""


def named(text: str, among: Sequence[Network]) -> list[Network]:
    """By a network's name, or else by text that has its brand in it, such as `MTN_MOMO_UGA` or `M-Pesa`."""
    text = text.lower()
    if text in NETWORKS and (NETWORKS[text] in among or text != NETWORKS[text].brand):
        return [each for each in among if each.name == text]
    return [each for each in among if each.brand in text.replace("-", "")]


def read_code(text: str, among: Sequence[Network]) -> tuple[Network, str]:
    """The one network that this can be a code of, and the code as it is stored. An error completes "It …"."""
    readings = []
    for network in among:
        with suppress(ValueError):
            readings.append((network, network.read_code(text)))
    if len(readings) > 1:
        raise Ambiguous("could be from " + " or ".join(network.full_title for network, _ in readings))
    if not readings:
        raise ValueError(f"is not an {' or '.join(dict.fromkeys(each.title for each in among))} code")
    return readings[0]
