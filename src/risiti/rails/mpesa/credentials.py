from typing import Annotated, Literal, Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from risiti.common.fields import UNSPACED, Name
from risiti.rails import safaricom
from risiti.rails.rail import BusinessNumber, Credentials, Secret

Shortcode = Annotated[str, StringConstraints(pattern=r"^[0-9]{5,8}$"), UNSPACED]

_Mobile = Annotated[str, StringConstraints(pattern=r"^(\+?254|0)[17][0-9]{8}$"), UNSPACED]
_Path = Annotated[str, StringConstraints(max_length=200, pattern=r"^(/[A-Za-z0-9_-]+)+$")]


def public_key(certificate: str) -> RSAPublicKey:
    """The dates are not checked, since the certificates that Safaricom hands out expired years ago."""
    try:
        key = x509.load_pem_x509_certificate(certificate.encode()).public_key()
    except ValueError:
        raise ValueError("must be the text of Safaricom's .cer file, from BEGIN CERTIFICATE to its end") from None
    if not isinstance(key, RSAPublicKey):
        raise ValueError("must hold an RSA key")
    return key


def _certificate(text: str) -> str:
    public_key(text)
    return text


_Certificate = Annotated[str, StringConstraints(max_length=16_384), AfterValidator(_certificate)]


class MpesaCredentials(Credentials):
    consumer_key: Secret
    consumer_secret: Secret
    shortcode: Shortcode = Field(description="The paybill, or the store or head office on which the app went live.")
    passkey: Secret | None = Field(None, description="Needed only to send prompts to payers' phones.")
    till_number: Shortcode | None = Field(None, description="For Buy Goods: the number that payers type.")
    store_number: Shortcode | None = Field(None, description="For Buy Goods: the till's store, if not the shortcode.")
    initiator_name: Name | None = None
    security_credential: Secret | None = Field(None, description="Or give initiator_password and certificate.")
    initiator_password: Secret | None = None
    certificate: _Certificate | None = None
    b2c_version: Literal["v1", "v3"] = Field("v3", description="Only v3 refuses a payout that is sent twice.")
    till_receiver_type: Literal["2", "4"] = Field("2", description="For payouts to tills. Try 4 if they fail.")
    nominated_number: _Mobile | None = Field(None, description="For Pull: the phone on the shortcode's KYC record.")
    bill_manager_key: Secret | None = Field(None, description="Set by opting in to Bill Manager.")
    bill_manager_path: _Path = "/v1/billmanager-invoice"
    c2b_version: Literal["v1", "v2"] = Field("v2", description="v1 hashes payers' numbers; v2 masks them.")
    reject_unknown_accounts: bool = Field(False, description="Takes effect once Safaricom turns validation on.")
    max_shillings: int = Field(safaricom.MAX_SHILLINGS, gt=0)

    @model_validator(mode="after")
    def _one_way_to_sign(self) -> Self:
        if self.security_credential and self.initiator_password:
            raise ValueError("give security_credential or initiator_password, and set the other to null")
        if self.initiator_password and not self.certificate:
            raise ValueError("initiator_password needs certificate, with which it is encrypted")
        return self

    def account(self) -> str:
        return self.paid_into

    def business_number(self) -> BusinessNumber | None:
        number = self.till_number if self.is_till else self.shortcode
        return BusinessNumber(number, "KES", self.is_till) if number else None

    @property
    def paid_into(self) -> str:
        """The shortcode that holds what customers pay. For a till that is its store, and never the head office."""
        return self.store_number or self.shortcode

    @property
    def is_till(self) -> bool:
        return bool(self.till_number or self.store_number)

    def is_ours(self, shortcode: str | None) -> bool:
        return shortcode is not None and shortcode in (self.shortcode, self.store_number, self.till_number)
