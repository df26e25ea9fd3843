"""The mobile money operators that pawaPay reaches, and which of them can carry an amount to or from a phone."""

from dataclasses import dataclass
from typing import Literal

from risiti.common import countries, phones
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.networks import MPESA, NETWORKS, Network, carrier_of

Operation = Literal["deposit", "payout", "refund"]


@dataclass(frozen=True, slots=True)
class Operator:
    code: str
    """pawaPay's name for it, which it calls a provider."""
    country: str
    brand: str
    """As a payout's destination names it."""
    cents_in: tuple[str, ...] = ()
    """The currencies in which it takes two decimals."""
    whole_deposits: bool = False
    """Its decimals are for money out only."""
    prompts: bool = True
    """False if the payer must open a page or fetch a one-time code first."""

    @property
    def network(self) -> Network:
        return MPESA if self.code == "MPESA_KEN" else NETWORKS[f"{self.brand}-{self.country.lower()}"]

    def takes(self, amount: Money, operation: Operation) -> bool:
        has_cents = amount.currency in self.cents_in and not (self.whole_deposits and operation == "deposit")
        return has_cents or not amount.major % 1


# pawaPay takes decimals in UGX at MTN and in XAF in Gabon, but ISO 4217 gives those currencies none.
_ALL = (
    Operator("MPESA_KEN", "KE", "mpesa", ("KES",), whole_deposits=True),
    Operator("MTN_MOMO_UGA", "UG", "mtn"),
    Operator("AIRTEL_OAPI_UGA", "UG", "airtel"),
    Operator("VODACOM_TZA", "TZ", "mpesa"),
    Operator("AIRTEL_TZA", "TZ", "airtel", ("TZS",)),
    Operator("TIGO_TZA", "TZ", "tigo"),
    Operator("HALOTEL_TZA", "TZ", "halopesa"),
    Operator("MTN_MOMO_RWA", "RW", "mtn"),
    Operator("AIRTEL_RWA", "RW", "airtel"),
    Operator("MTN_MOMO_ZMB", "ZM", "mtn", ("ZMW",)),
    Operator("AIRTEL_OAPI_ZMB", "ZM", "airtel", ("ZMW",)),
    Operator("ZAMTEL_ZMB", "ZM", "zamtel", ("ZMW",)),
    Operator("AIRTEL_MWI", "MW", "airtel", ("MWK",)),
    Operator("TNM_MWI", "MW", "tnm", ("MWK",)),
    Operator("MTN_MOMO_GHA", "GH", "mtn", ("GHS",)),
    Operator("AIRTELTIGO_GHA", "GH", "airteltigo", ("GHS",)),
    Operator("VODAFONE_GHA", "GH", "telecel", ("GHS",)),
    Operator("MTN_MOMO_NGA", "NG", "mtn", ("NGN",)),
    Operator("AIRTEL_NGA", "NG", "airtel"),
    Operator("VODACOM_MPESA_COD", "CD", "mpesa", ("USD",)),
    Operator("AIRTEL_COD", "CD", "airtel", ("CDF", "USD")),
    Operator("ORANGE_COD", "CD", "orange", ("CDF", "USD")),
    Operator("MTN_MOMO_CMR", "CM", "mtn"),
    Operator("ORANGE_CMR", "CM", "orange"),
    Operator("MTN_MOMO_COG", "CG", "mtn"),
    Operator("AIRTEL_COG", "CG", "airtel"),
    Operator("AIRTEL_GAB", "GA", "airtel"),
    Operator("MOOV_GAB", "GA", "moov"),
    Operator("MTN_MOMO_BEN", "BJ", "mtn"),
    Operator("MOOV_BEN", "BJ", "moov"),
    Operator("MOOV_BFA", "BF", "moov"),
    Operator("ORANGE_BFA", "BF", "orange", prompts=False),
    Operator("MTN_MOMO_CIV", "CI", "mtn"),
    Operator("MOOV_CIV", "CI", "moov"),
    Operator("ORANGE_CIV", "CI", "orange"),
    Operator("WAVE_CIV", "CI", "wave", prompts=False),
    Operator("FREE_SEN", "SN", "free"),
    Operator("ORANGE_SEN", "SN", "orange"),
    Operator("WAVE_SEN", "SN", "wave", prompts=False),
    Operator("MPESA_ETH", "ET", "mpesa", ("ETB",)),
    Operator("MPESA_LSO", "LS", "mpesa", ("LSL",)),
    Operator("VODACOM_MOZ", "MZ", "mpesa", ("MZN",)),
    Operator("MOVITEL_MOZ", "MZ", "movitel", ("MZN",), whole_deposits=True),
    Operator("ORANGE_SLE", "SL", "orange", ("SLE",)),
)
OPERATORS = {each.code: each for each in _ALL}

_COUNTRIES = {
    "CDF": ("CD",),
    "ETB": ("ET",),
    "GHS": ("GH",),
    "KES": ("KE",),
    "LSL": ("LS",),
    "MWK": ("MW",),
    "MZN": ("MZ",),
    "NGN": ("NG",),
    "RWF": ("RW",),
    "SLE": ("SL",),
    "TZS": ("TZ",),
    "UGX": ("UG",),
    "USD": ("CD",),
    "XAF": ("CM", "CG", "GA"),
    "XOF": ("BJ", "BF", "CI", "SN"),
    "ZMW": ("ZM",),
}


def using(currency: str) -> list[Operator]:
    if currency not in _COUNTRIES:
        raise Invalid("currency", f"pawaPay takes {', '.join(_COUNTRIES)}.")
    return [each for each in _ALL if each.country in _COUNTRIES[currency]]


def likely(currency: str, phone: str, field: str) -> list[Operator]:
    """The operator that a number's first digits show. All those of its country, if the digits are too new to tell."""
    local = _local(currency, phone, field)
    if not (company := carrier_of(phone)):
        return [each for each in local if each.network.carriers]
    if found := [each for each in local if each.network.issued(phone)]:
        return found
    raise Invalid(field, f"is a number of {company}, which pawaPay does not reach in {_country_of(local)}.")


def named(amount: Money, phone: str, brand: str, operation: Operation) -> Operator:
    """For a request that names its network, as it must for a number that has changed networks."""
    under, verb = ("", "prompts") if operation == "deposit" else ("destination.", "pays")
    local = _local(amount.currency, phone, f"{under}phone")
    reached = [each for each in local if each.prompts or operation != "deposit"]
    if found := next((each for each in reached if each.brand == brand), None):
        vet([found], amount, operation)
        return found
    if not (brands := ", ".join(each.brand for each in reached if each.takes(amount, operation))):
        raise whole_only(amount)
    raise Invalid(f"{under}network", f"is not one that pawaPay {verb} in {_country_of(local)}. Choose from {brands}.")


def vet(operators: list[Operator], amount: Money, operation: Operation) -> None:
    """Any of them may turn out to be the wallet's, so each must take the amount."""
    if operation == "deposit" and not any(each.prompts for each in operators):
        raise Invalid("phone", "is on a network that needs more than a PIN prompt, which is all that Risiti sends.")
    if not all(each.takes(amount, operation) for each in operators):
        raise whole_only(amount)


def whole_only(amount: Money) -> Invalid:
    return Invalid("amount_minor", f"This wallet takes whole {amount.currency} only, and this is {amount}.")


def _local(currency: str, phone: str, field: str) -> list[Operator]:
    """The operators in this number's country."""
    country = phones.country_of_mobile(phone)
    if not (local := [each for each in using(currency) if each.country == country]):
        where = " or ".join(map(countries.name_of, _COUNTRIES[currency]))
        raise Invalid(field, f"is not a mobile number in {where}, where pawaPay takes {currency}.")
    return local


def _country_of(local: list[Operator]) -> str:
    return countries.name_of(local[0].country)
