"""What a provider says of the tenant's own money: what it holds, and what it sent to the bank or took from it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from risiti.common.money import Money


@dataclass(frozen=True, slots=True)
class Covered:
    """One payment that a settlement pays for."""

    keys: tuple[str, ...]
    """Those of its receipt."""
    number: str | None = None
    amount_minor: int | None = None
    net_minor: int | None = None
    """After every fee on it, if the provider says."""
    occurred_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Deduction:
    kind: Literal["fees", "refunds", "chargebacks", "duty", "other"]
    amount_minor: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Settlement:
    """The provider pays the tenant what it collected. M-Pesa's sweep to the bank is one too."""

    key: str
    """As `<namespace>:<id>`, the same however it is reported."""
    amount: Money
    """What is left after the deductions, which may be nothing."""
    occurred_at: datetime
    state: Literal["pending", "withheld", "sent", "failed"] = "sent"
    destination: Literal["bank", "wallet"] = "bank"
    """Money settled to the wallet stays with the provider, where it can now be spent."""
    number: str | None = None
    """What a person would quote, and a bank's narration may hold."""
    bank_account: str | None = None
    parts_minor: tuple[int, ...] = ()
    """The credits that it reaches the bank as, if there are several."""
    gross_minor: int | None = None
    deductions: tuple[Deduction, ...] = ()
    covers: tuple[Covered, ...] | None = None
    """None if this report does not list them."""
    fee_minor: int = 0
    """Charged for the transfer itself, on top of its amount."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TopUp:
    """The tenant sent its own money to the provider, to pay out from."""

    key: str
    amount: Money
    occurred_at: datetime
    number: str | None = None
    fee_minor: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Balance:
    """What a provider holds for the tenant in one currency. Either sum may be negative."""

    currency: str
    spendable_minor: int
    """What payouts are paid from."""
    rest_minor: int | None
    """All else that it holds, such as collections that await settlement. None if it does not say."""
    for_phones_minor: int | None = None
    """The part of the spendable that pays phones and refunds, if other payouts can draw only on the remainder."""
    at: datetime | None = None
    """When it was so, if the provider says."""
