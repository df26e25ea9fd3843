"""Calls made as the initiator, a user of the M-Pesa portal. Daraja acknowledges each, and answers it later."""

import re
from base64 import b64encode
from dataclasses import dataclass
from typing import Self

from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15

from risiti.common.money import Money
from risiti.rails import safaricom
from risiti.rails.calls import ProviderError, misconfigured
from risiti.rails.mpesa import c2b, codes
from risiti.rails.mpesa.credentials import MpesaCredentials, public_key
from risiti.rails.mpesa.daraja import Daraja, error_of
from risiti.rails.notice import Failure
from risiti.rails.wire import Field

NOT_SET_UP = "needs initiator_name, and security_credential or else initiator_password and certificate."
TIMED_OUT = Failure("unknown", "queue_timeout", "The request timed out in M-Pesa's queue, and may yet be carried out.")

_CIPHERTEXT = re.compile(rb"[A-Za-z0-9+/\\%]{170,}=*")  # As long as RSA's shortest output, in base64.


def is_set_up(credentials: MpesaCredentials) -> bool:
    return bool(credentials.initiator_name and (credentials.security_credential or credentials.initiator_password))


def security_credential(credentials: MpesaCredentials) -> str:
    if credentials.security_credential:
        return credentials.security_credential.get_secret_value()
    if not (credentials.initiator_password and credentials.certificate):
        raise misconfigured("no_operator", f"The connection {NOT_SET_UP}")
    password = credentials.initiator_password.get_secret_value().encode()
    try:
        return b64encode(public_key(credentials.certificate).encrypt(password, PKCS1v15())).decode()
    except ValueError:
        raise misconfigured("no_operator", "initiator_password is too long to be a password.") from None


def without_credential(body: bytes, credentials: MpesaCredentials) -> bytes:
    """A time-out is said to echo our request. Its shape is unpublished, so the field's name is not relied on."""
    if credentials.security_credential:
        body = body.replace(credentials.security_credential.get_secret_value().encode(), b"[redacted]")
    return _CIPHERTEXT.sub(lambda run: run[0] if run[0].isdigit() else b"[redacted]", body)


async def request(
    daraja: Daraja, api: codes.Api, path: str, fields: dict[str, str], topic: str, attempt_id: str
) -> str | None:
    """Gives the originator id under which Daraja queued it. The initiator's password has not been checked yet."""
    context, credentials = daraja.context, daraja.credentials
    if reason := c2b.why_unreachable(context):
        raise misconfigured("callback_url", reason)
    response = await daraja.post(
        path,
        {
            "InitiatorName" if api == "b2c" else "Initiator": credentials.initiator_name,
            "SecurityCredential": security_credential(credentials),
            **fields,
            "QueueTimeOutURL": context.callback_url(f"{topic}-timeout", attempt_id),
            "ResultURL": context.callback_url(topic, attempt_id),
        },
    )
    code = response.json["ResponseCode"].text()
    if response.status != 200 or code is None:
        raise error_of(response)
    if code != "0":
        raise ProviderError(codes.meaning(api, code, response.json["ResponseDescription"].text()))
    return response.json["OriginatorConversationID"].text()


@dataclass(frozen=True, slots=True)
class Result:
    """The envelope of every answer. Nothing in it names the API, so the URL's topic does."""

    fields: Field
    code: str
    description: str | None
    is_final: bool
    entries: list[Field]
    values: Field

    @classmethod
    def of(cls, body: bytes) -> Self:
        fields = Field.parse(body)["Result"]
        parameters = fields["ResultParameters"]["ResultParameter"]
        return cls(
            fields,
            fields["ResultCode"].id(),
            fields["ResultDesc"].text(),
            fields["ResultType"].text() != "1",
            parameters.each(),
            parameters.pairs("Key", "Value"),
        )


@dataclass(frozen=True, slots=True)
class Party:
    number: str | None
    name: str | None

    @classmethod
    def of(cls, field: Field) -> Self:
        """From `254700000001 - AMANI MFANO`."""
        number, _, name = (field.text() or "").partition("-")
        return cls(number.strip() or None, name.strip() or None)

    @property
    def phone(self) -> str | None:
        return safaricom.payer_phone(self.number)


def fee_minor(charges: Field) -> int:
    """From `Label|KES|22.40&Label|KES|4.48`, or a bare number. A fee that cannot be read is left to the statement."""
    amounts = [Field(part.rpartition("|")[2].replace(",", "")) for part in (charges.text() or "").split("&")]
    try:
        return sum(Money.rounded(abs(amount.decimal()), "KES").minor for amount in amounts if amount)
    except ValueError:
        return 0
