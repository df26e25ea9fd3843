from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from risiti.fields import Name
from risiti.rails import safaricom
from risiti.rails.rail import Credentials, Secret

Shortcode = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[0-9]{5,8}$")]


class MpesaCredentials(Credentials):
    consumer_key: Secret
    consumer_secret: Secret
    shortcode: Shortcode = Field(description="The paybill number, or a till's store or head-office number.")
    passkey: Secret
    till_number: Shortcode | None = Field(None, description="For Buy Goods: the number that payers type.")
    initiator_name: Name | None = None
    security_credential: Secret | None = None
    c2b_version: Literal["v1", "v2"] = Field("v2", description="v1 hashes payers' numbers; v2 masks them.")
    reject_unknown_accounts: bool = Field(False, description="Takes effect once Safaricom turns validation on.")
    max_shillings: int = Field(safaricom.MAX_SHILLINGS, gt=0)

    def account(self) -> str:
        return self.shortcode

    def is_ours(self, shortcode: str | None) -> bool:
        return shortcode is not None and shortcode in (self.shortcode, self.till_number)
