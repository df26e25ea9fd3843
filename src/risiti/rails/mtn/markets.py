"""MTN runs one wallet system in each country. A target environment names one of them, or the sandbox."""

from dataclasses import dataclass

from phonenumbers import country_code_for_region

from risiti.common import countries
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.networks import MTN, Network

SANDBOX = "sandbox"


@dataclass(frozen=True, slots=True)
class Market:
    network: Network | None
    """None in the sandbox, whose transaction ids name no real money."""
    currencies: tuple[str, ...]

    @property
    def place(self) -> str:
        return countries.name_of(self.network.country) if self.network else "MTN's sandbox"

    def vet(self, amount: Money, phone: str | None, phone_field: str = "phone") -> None:
        if amount.currency not in self.currencies:
            raise Invalid("currency", f"MTN MoMo takes {' or '.join(self.currencies)} only in {self.place}.")
        if phone and self.network and not phone.startswith(f"+{country_code_for_region(self.network.country)}"):
            raise Invalid(phone_field, f"must be {self.network.phone_in_words}.")


def _in(country: str, *other_currencies: str) -> Market:
    return Market(MTN[country], (MTN[country].currency, *other_currencies))


MARKETS = {
    "mtnbenin": _in("BJ"),
    "mtncameroon": _in("CM"),
    "mtncongo": _in("CG"),
    "mtnghana": _in("GH"),
    "mtnguineaconakry": _in("GN"),
    "mtnivorycoast": _in("CI"),
    "mtnliberia": _in("LR", "USD"),
    "mtnnigeria": _in("NG"),
    "mtnrwanda": _in("RW"),
    "mtnsouthafrica": _in("ZA"),
    "mtnsouthsudan": _in("SS"),
    "mtnswaziland": _in("SZ"),
    "mtnuganda": _in("UG"),
    "mtnzambia": _in("ZM"),
    SANDBOX: Market(None, ("EUR",)),
}
