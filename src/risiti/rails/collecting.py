"""What a rail provides if it can start a payment."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

from risiti.common.money import Money
from risiti.common.text import in_ascii
from risiti.rails.notice import Notice

PayChannel = Literal["card", "bank", "bank_transfer", "ussd", "qr", "mobile_money", "apple_pay"]
"""A way for the payer to pay. With `bank` they authorize a debit, and with `bank_transfer` they send the money."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A payment, as a rail sees it."""

    id: str
    amount: Money
    phone: str | None
    """E.164."""
    network: str | None = None
    """The wallet's, if the merchant named it. It overrides what the number suggests."""
    email: str | None
    code: str | None
    provider_reference: str | None
    created_at: datetime
    return_url: str
    """Ours. A hosted page sends the payer there."""
    order_reference: str | None = None
    description: str | None = None
    payer_name: str | None = None
    """These three are the merchant's words, in any script. Each is one line."""
    channels: tuple[PayChannel, ...] = ()
    """To offer these and no others. The rail has them all. If it is empty, the provider chooses."""

    def label(self, max_length: int, punctuation: str = "") -> str:
        """For a provider's one short text field, in ASCII letters, digits, spaces and `punctuation`.

        The order's reference comes first, since that is what support searches for.
        """
        words = " ".join(filter(None, (self.order_reference, self.description)))
        return in_ascii(words, max_length, punctuation) or "Payment"


@dataclass(frozen=True, slots=True)
class Started:
    provider_reference: str | None = None
    checkout_url: str | None = None


class Collects(ABC):
    style: ClassVar[Literal["prompt", "checkout"]]
    """A prompt on the payer's phone, or a hosted page, which needs their email."""

    def vet_set_up(self) -> None:  # noqa: B027
        """Raises Invalid if the connection can start no payment at all. `vet` raises then too."""

    @abstractmethod
    def vet(self, amount: Money, phone: str | None) -> None:
        """Raises Invalid for what the provider would refuse or round."""

    def vet_on_network(self, amount: Money, phone: str, network: str) -> None:
        """In place of `vet`, for a prompt that names its network. A rail that reaches several overrides it."""
        self.vet(amount, phone)

    def channels(self, currency: str) -> Collection[PayChannel]:
        """Those that a payment may ask for. A rail with a hosted page names its own."""
        return ["mobile_money"] if self.style == "prompt" else []

    def payment_reference(self, token: str) -> str | None:
        """An id of ours for providers that take one. `token` is 28 hex digits that name the request."""
        return f"pay-{token}" if self.style == "checkout" else None

    @abstractmethod
    async def collect(self, attempt: Attempt) -> Started:
        """Called at most once per payment. Raises ProviderError, which is `Duplicate` for a known reference."""

    def can_query(self, attempt: Attempt) -> bool:
        return attempt.provider_reference is not None

    @abstractmethod
    async def query(self, attempt: Attempt) -> list[Notice]:
        """Raises ProviderError if the provider could not be asked, which says nothing about the payment."""
