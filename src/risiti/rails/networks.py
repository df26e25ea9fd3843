"""A network is what money rides on, such as M-Pesa. Several providers can report the same money on one network.

Code outside the rails knows a network only through these values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from risiti.rails import safaricom, safaricom_sms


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

    def key(self, code: str) -> str:
        return f"{self.name}:{code}"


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

NETWORKS = {network.name: network for network in (MPESA,)}
