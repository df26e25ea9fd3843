"""A merchant's own money, on its way between a provider and a bank."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal

from risiti.testing.sandbox.moved import Moved

Destination = Literal["bank", "wallet"]


@dataclass(slots=True, kw_only=True)
class Settled:
    """One settlement: payments, less their fees and whatever else was taken from the money that was waiting."""

    id: str
    account: str
    currency: str
    at: datetime
    destination: Destination
    status: Literal["withheld", "sent"] = "withheld"
    bank_account: str | None = None
    payments: list[Moved]
    netted: list[Moved]
    """Refunds, chargebacks and what was won back. Payouts too, at a provider that keeps one balance."""
    unpaid: list[Moved]
    """Payments that it lists, and that none of its sums include."""
    gross_minor: int
    fees_minor: int
    amount_minor: int
    transfer_fee_minor: int = 0
    """Charged on top of the amount."""

    @property
    def listed(self) -> list[Moved]:
        return sorted([*self.payments, *self.unpaid], key=lambda moved: moved.at)

    @property
    def netted_minor(self) -> int:
        return self.gross_minor - self.fees_minor - self.amount_minor - self.transfer_fee_minor

    @property
    def has_left(self) -> bool:
        return self.status == "sent" and self.destination == "bank"


@dataclass(slots=True, kw_only=True)
class ToppedUp:
    id: str
    account: str
    amount_minor: int
    fee_minor: int = 0
    currency: str
    at: datetime


@dataclass(slots=True)
class WalletLine:
    """One change to the balance that payouts are paid from."""

    kind: Literal["top_up", "settlement", "refund", "payout"]
    id: str
    signed_minor: int
    currency: str
    at: datetime
    balance_minor: int
    """After it."""

    @property
    def serial(self) -> int:
        """For a provider that numbers its lines."""
        return int.from_bytes(sha256(f"{self.kind} {self.id} {self.signed_minor}".encode()).digest()[:6])
