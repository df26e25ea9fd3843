"""One Airtel Money account. Each country runs its own system, so an account works in one country."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, model_validator

from risiti.common import countries
from risiti.rails.networks import AIRTEL
from risiti.rails.rail import Credentials, Secret

_SHARED_DOMAIN = "airtel.africa"
_DOMAINS = {
    "CG": "airtel.cg",
    "GA": "airtel.ga",
    "KE": "airtelkenya.com",
    "MW": "airtel.mw",
    "RW": "airtel.co.rw",
    "TD": "airtel.td",
    "TZ": "airtel.co.tz",
    "UG": "airtel.ug",
    "ZM": "airtel.co.zm",
}
_CIPHERTEXT = re.compile(r"[A-Za-z0-9+/=]{172,}")  # Base64, from a key of at least 1,024 bits.


def _market(country: str) -> str:
    if country not in AIRTEL:
        raise ValueError(f"must be one of {', '.join(sorted(AIRTEL))}")
    return country


def _ciphertext(pin: SecretStr) -> SecretStr:
    """The PIN itself would be refused as a wrong one, and a few of those lock the wallet."""
    if not _CIPHERTEXT.fullmatch(pin.get_secret_value()):
        raise ValueError("must be the PIN encrypted with Airtel's public key, in base64, and not the PIN itself")
    return pin


class AirtelCredentials(Credentials):
    client_id: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[!-~]{1,200}$")]
    client_secret: Secret
    country: Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True), AfterValidator(_market)] = Field(
        description="Where the account is. It works in that country only.",
        json_schema_extra={"enum": [*sorted(AIRTEL)], "titles": {each: countries.name_of(each) for each in AIRTEL}},
    )
    encrypted_pin: Annotated[Secret, AfterValidator(_ciphertext)] | None = Field(
        None, description="For payouts: the disbursement PIN, encrypted with Airtel's public key."
    )
    country_host: bool = Field(False, description="Your application is on your country's portal, not Airtel Africa's.")
    message_signing: bool = Field(False, description="Message signing is turned on for your application.")

    @model_validator(mode="after")
    def _has_a_host(self) -> Self:
        if self.country_host and self.country not in _DOMAINS:
            raise ValueError(f"can have country_host only in {', '.join(_DOMAINS)}")
        return self

    def account(self) -> str:
        """Another application or country would not know a payout's id, and would pay its resend."""
        return f"{self.client_id} in {self.country}"

    def host(self, live: bool) -> str:
        domain = _DOMAINS[self.country] if self.country_host else _SHARED_DOMAIN
        return f"https://{'openapi' if live else 'openapiuat'}.{domain}"
