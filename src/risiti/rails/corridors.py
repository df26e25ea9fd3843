"""A corridor is one kind of destination in one country, as one provider pays it.

Rails list theirs as data. The API checks a destination against them, and the console draws its form from them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from risiti.common import countries, phones
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.destination import NAMING, Destination, Kind

_KINDS_IN_WORDS: dict[Kind, str] = {
    "phone": "a phone",
    "till": "a till",
    "paybill": "a paybill",
    "bank": "a bank account",
}


class Shape(NamedTuple):
    pattern: str
    in_words: str
    """Completes "must be …"."""


BANK_ACCOUNT = {
    "bank_code": Shape(r".*[0-9].*", "the bank's code, as the provider lists it, and not its name"),
    "account": Shape(r"(?=.*[0-9])[A-Za-z0-9]{5,34}", "an account number of 5 to 34 digits or letters, with no spaces"),
}
"""For a country whose banks number their accounts in many ways."""


@dataclass(frozen=True, slots=True, eq=False)
class Corridor:
    kind: Kind
    country: str
    currency: str
    needs: tuple[str, ...] = ()
    """The destination's fields that the provider insists on, besides those of its kind."""
    networks: Mapping[str, str] = field(default_factory=dict)
    """For a phone: each network that it pays, with the provider's code for it."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """What fields must look like."""
    whole_units: bool = False
    tells_names: bool = True
    """False where the provider is known to have no look-up of an account's holder."""

    @property
    def in_words(self) -> str:
        return f"{_KINDS_IN_WORDS[self.kind]} in {countries.name_of(self.country)}"

    def vet(self, amount: Money, to: Destination) -> None:
        """Raises Invalid for every field that is missing or would not reach the provider, and for a fraction."""
        missing = [name for name in self.needs if getattr(to, name) is None]
        problems = [(f"destination.{name}", f"is needed to pay {self.in_words}.") for name in missing]
        problems += unused(to, (*self.needs, "country", *(["network"] if self.networks else [])), self.in_words)
        if self.whole_units and amount.major % 1:
            problems.append(("amount_minor", f"must be in whole {self.currency} to pay {self.in_words}."))
        if problems:
            raise Invalid(*problems[0], *problems[1:])


def unused(to: Destination, used: Iterable[str], where: str) -> list[tuple[str, str]]:
    known = {*NAMING[to.kind], "name", *used}
    return [(f"destination.{name}", f"is not used to pay {where}.") for name in to.given() if name not in known]


def locate(
    corridors: Sequence[Corridor], provider: str, currency: str, to: Destination, tenant_country: str
) -> tuple[Corridor, Destination]:
    """The corridor that leads to this destination, and the destination in the one form in which it is stored.

    It checks the fields that name the account. `Corridor.vet` checks the rest.
    """
    if not (in_currency := [each for each in corridors if each.currency == currency]):
        raise Invalid("currency", f"{provider} sends {_either(each.currency for each in corridors)}.")
    try:
        wallet = _wallet_named_as_bank(in_currency, to)
        return _locate(in_currency, provider, wallet or to, tenant_country)
    except Invalid as refusal:
        # The caller wrote the wallet's number in `account`, so that is the field to name.
        if to.bank_code and refusal.problems[0][0] == "destination.phone":
            raise Invalid("destination.account", refusal.problems[0][1]) from None
        raise


def _wallet_named_as_bank(corridors: Sequence[Corridor], to: Destination) -> Destination | None:
    """Gateways list wallets among their banks, and their guides give a wallet as a bank's code and an account."""
    for corridor in corridors:
        for network, code in corridor.networks.items():
            if code == (to.bank_code or "").upper() and to.network in (None, network):
                return replace(to, bank_code=None, account=None, phone=to.account, network=network)
    return None


def _locate(
    corridors: Sequence[Corridor], provider: str, to: Destination, tenant_country: str
) -> tuple[Corridor, Destination]:
    currency = corridors[0].currency
    if not (fitting := {each.country: each for each in corridors if each.kind == to.kind}):
        kinds = _either(_KINDS_IN_WORDS[each.kind] for each in corridors)
        raise Invalid("destination", f"{provider} sends {currency} only to {kinds}.")
    if to.country and to.country not in fitting:
        raise Invalid("destination.country", f"must be {_either(fitting)} for {currency} through {provider}.")
    if to.phone:
        to = replace(to, phone=phones.of_wallet(to.phone, currency, to.country or tenant_country, "destination.phone"))
        allowed = [to.country] if to.country else list(fitting)
        if (country := phones.country_of_mobile(str(to.phone))) not in allowed:
            raise Invalid("destination.phone", f"is not a mobile number in {_either(map(countries.name_of, allowed))}.")
        corridor = fitting[str(country)]
        to = replace(to, network=_network(corridor, to.network))
    elif to.country or len(fitting) == 1:
        corridor = fitting[to.country or next(iter(fitting))]
    else:
        raise Invalid("destination.country", f"is needed, since several countries use {currency}: {_either(fitting)}.")
    for name, shape in corridor.shapes.items():
        if not re.fullmatch(shape.pattern, getattr(to, name) or ""):
            raise Invalid(f"destination.{name}", f"must be {shape.in_words}.")
    if to.contact_phone:
        to = replace(to, contact_phone=phones.e164(to.contact_phone, corridor.country, "destination.contact_phone"))
    return corridor, to


def _network(corridor: Corridor, named: str | None) -> str | None:
    """People keep their number when they change networks, so its first digits prove nothing."""
    if named is None and len(corridor.networks) > 1:
        problem = "is needed, since a number does not show its network"
    elif named is not None and named not in corridor.networks:
        problem = f"is not one that this provider pays in {countries.name_of(corridor.country)}"
    else:
        return named or next(iter(corridor.networks), None)
    raise Invalid("destination.network", f"{problem}. Choose {_either(corridor.networks)}.")


def of_stored(corridors: Sequence[Corridor], currency: str, to: Destination) -> Corridor | None:
    """None for a payout that an earlier version accepted, to a place that has no corridor now."""
    country = phones.country_of_mobile(to.phone) if to.phone else to.country
    fitting = (each for each in corridors if (each.kind, each.currency) == (to.kind, currency))
    return next((each for each in fitting if country in (None, each.country)), None)


def _either(choices: Iterable[str]) -> str:
    *others, last = dict.fromkeys(choices)
    return f"{', '.join(others)} or {last}" if others else last
