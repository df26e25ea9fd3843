"""A notice is one report about money, in words that no provider owns."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Self

from risiti.common.money import Money
from risiti.rails.own_money import Balance, Settlement, TopUp

Leg = Literal["in", "out", "fee", "reversal"]
FailureClass = Literal["decline", "config", "provider", "unknown"]
DisputeState = Literal["open", "lost", "won"]

REVERSED = "reversed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Movement:
    """Money moved."""

    leg: Leg = "in"
    keys: tuple[str, ...]
    """Names for this movement and no other, as `<namespace>:<id>`, the most widely known first."""
    amount: Money
    number: str | None = None
    """What a person would quote."""
    network: str | None = None
    """`mpesa` if the money rode on M-Pesa, whoever reports it. Its code is then the key `mpesa:<code>`."""
    shortcode: str | None = None
    """Where on the network it landed, if the reporter knows for sure."""
    occurred_at: datetime | None = None
    occurred_until: datetime | None = None
    """For a time known only to the minute or the day: the end of that span, a day later at most."""
    fee_minor: int = 0
    surcharge_minor: int = 0
    """The part of the amount that the payer added to cover the fee."""
    channel: str | None = None
    """How a bank says that it came, if that was not by the network: `cash`, `cheque` or `transfer`."""
    at_bank: bool = False
    """A bank reports it. A clerk may have entered the same deposit by hand, with no key."""
    roughly_timed: bool = False
    """Its time is a clerk's guess, and may be a day or two off."""
    set_aside: str | None = None
    """Why a bank's row is no payment. It is booked only as one side of a settlement or a top-up."""
    narration: str | None = None
    """What a bank wrote about it."""
    account_reference: str | None = None
    other_readings: tuple[str, ...] = ()
    """What else the account reference may be, when the report does not mark where it ends."""
    account_holder: str | None = None
    """The provider's id for whoever had the virtual account, where its number can pass to someone else."""
    payer_name: str | None = None
    payer_phone: str | None = None
    payer_key: str | None = None
    """The same for each payment by this payer, and for nobody else's."""
    payee_number: str | None = None
    """For money out: the till or the paybill that it went to."""
    payee_account: str | None = None
    balance_after_minor: int | None = None
    """What the account held once this was in it, if the report says. Only ever a hint that a payment was missed."""
    reverses: tuple[str, ...] = ()
    """For a reversal, which is also any refund or lost dispute: keys of the movement that it undoes."""
    reverses_leg: Literal["in", "out", "reversal"] = "in"
    """`out` for a payout that came back, and `reversal` for a loss that was won back."""
    is_running_total: bool = False
    """The amount is all that has been paid under these keys so far, and a later notice may give more."""
    stands_alone: bool = False
    """No other notice reports this reversal under another key, so one that looks the same is a second loss."""

    def __post_init__(self) -> None:
        if not self.keys or (self.leg == "reversal") != bool(self.reverses):
            raise ValueError("nothing identifies this money")
        if self.amount.minor <= 0 or self.fee_minor < 0 or not 0 <= self.surcharge_minor < self.amount.minor:
            raise ValueError("the amount or the fee is out of range")

    @property
    def direction(self) -> Literal["in", "out"]:
        return "in" if self.key_leg in ("in", "return") else "out"

    @property
    def key_leg(self) -> str:
        """Undoing a transfer between a tenant's own accounts is one code, going out of one and into the other."""
        return "return" if self.reverses_leg != "in" else self.leg

    def sent_back(self, *keys: str) -> "Movement":
        """The return of this payout, under keys of its own. The fee stays with the provider."""
        return replace(self, leg="reversal", keys=keys, fee_minor=0, reverses=self.keys, reverses_leg="out")

    @property
    def readings(self) -> tuple[str, ...]:
        return (self.account_reference, *self.other_readings) if self.account_reference else ()

    @property
    def network_code(self) -> str | None:
        for key in self.keys:
            issuer, _, code = key.partition(":")
            if issuer == self.network:
                return code
        return None

    @property
    def lacks_code(self) -> bool:
        return self.network is not None and self.network_code is None

    @property
    def is_keyless_entry(self) -> bool:
        """Cash or a deposit that a clerk entered, with no code by which a provider's report could find it."""
        return self.roughly_timed and self.network is None


@dataclass(frozen=True, slots=True, kw_only=True)
class Paid:
    """A payout or a queried payment of ours was paid, says a result that gives no amount. We know the rest."""

    keys: tuple[str, ...]
    number: str | None = None
    network: str | None = None
    shortcode: str | None = None
    occurred_at: datetime | None = None
    occurred_until: datetime | None = None
    fee_minor: int = 0


@dataclass(frozen=True, slots=True)
class Failure:
    """The provider's definite "no" to an attempt of ours, or why a call to it went wrong."""

    kind: FailureClass
    code: str | None
    message: str
    """Fit to show the payer."""
    detail: str | None = None
    """For the merchant: the provider's own words, or the remedy."""
    halts: bool = False
    """The initiator's password was refused. More tries would lock the initiator out."""
    returned: Movement | None = None
    """What the same report means if the transfer is booked as paid: this money came back."""

    @classmethod
    def reversal(cls, returned: Movement, detail: str | None) -> Self:
        """A transfer that is reversed before any success was never paid."""
        return cls(
            "decline", REVERSED, "The bank did not take the transfer, so it was not paid.", detail, returned=returned
        )

    def as_json(self) -> dict[str, str | None]:
        return {"class": self.kind, "code": self.code, "message": self.message, "detail": self.detail}


@dataclass(frozen=True, slots=True)
class Pending:
    """An attempt of ours has not ended. A hosted page stays open after a declined try."""

    last_try: Failure | None = None
    """For a payout, one of class `unknown` marks its outcome as unknown."""
    needs_otp: bool = False
    in_flight: bool = False
    """The payer has paid and the provider has yet to confirm it, so the payment must not be abandoned."""


@dataclass(frozen=True, slots=True)
class Enquiry:
    """The provider asks whether an account exists. No money has moved."""

    account_reference: str | None


@dataclass(frozen=True, slots=True)
class Hint:
    """Something happened, but the body does not prove what. A job passes `handle` to `Rail.verify`."""

    handle: str


@dataclass(frozen=True, slots=True)
class Concern:
    """No money to book, but a person should look: an opened dispute, say. It opens one review per key."""

    key: str
    summary: str
    amount: Money | None = None
    direction: Literal["in", "out"] = "out"
    occurred_at: datetime | None = None
    debit_key: str | None = None
    """Names money that did go out, when the report does not say what for. A clerk may have entered it as a reversal."""


@dataclass(frozen=True, slots=True)
class Dispute:
    """Where a dispute or a chargeback stands."""

    state: DisputeState
    loss: Movement
    """The reversal that it is, or would be, if lost."""
    summary: str
    """What to tell a person while it is open."""
    decided_at: datetime | None = None
    """Needed from a provider whose reports can come out of order."""

    @property
    def key(self) -> str:
        return self.loss.keys[0]


@dataclass(frozen=True, slots=True)
class Unreadable:
    reason: str
    money: Movement | None = None
    """Set when the body was read, and it was the booking that failed."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """Why a person, or another route, must confirm a notice before it counts."""

    kind: Literal["unverified_sender", "foreign_account", "test_money", "contradiction", "maybe_earlier"]
    summary: str


News = (
    Movement | Paid | Failure | Pending | Enquiry | Hint | Concern | Dispute | Settlement | TopUp | Balance | Unreadable
)


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    """The provider's name for it, such as `c2b_confirmation`."""
    body: bytes
    says: News | None = None
    """None when it is no news about money."""
    provider_reference: str | None = None
    """Of the payment or payout that it concerns, if that may be ours. For a payout, our reference or their id."""
    doubt: Doubt | None = None
    asked: bool = False
    """It came by webhook, but as the answer to a look-up of ours."""
    names_original: Hint | None = None
    """For a reversal: what to ask the provider if the books do not know what it reverses."""
