"""What a rail provides if it can send money: to a destination, or back to a payer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails.corridors import Corridor
from risiti.rails.destination import Destination as Destination
from risiti.rails.destination import Kind
from risiti.rails.notice import Notice, Pending


@dataclass(frozen=True, slots=True)
class Original:
    """The receipt that a refund returns."""

    number: str | None
    keys: tuple[str, ...]
    amount: Money


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    """A payout, as a rail sees it. It has a destination or, if the provider itself refunds it, an original."""

    id: str
    amount: Money
    destination: Destination | None
    original: Original | None
    reason: str | None
    provider_reference: str
    """Ours: the same on every try, even after a restore."""
    provider_id: str | None
    """Theirs, if we have heard it."""
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Sent:
    provider_id: str | None = None
    notices: Sequence[Notice] = ()
    """Whatever the reply itself decides: paid, failed, or waiting for a one-time password."""


class NeverReceived(Exception):
    """Raised by a query: the provider has no such payout. That alone is no proof that it never will."""


class NeverMade(NeverReceived):
    """The provider's full list of the original's refunds has none that could be this one. A list can lag."""


@dataclass(frozen=True, slots=True)
class NoRecord(Pending):
    """`NeverReceived`, from a provider that answers a query by webhook."""


class Sends(ABC):
    initiator_fields: ClassVar[tuple[str, ...]] = ()
    """The credentials of an initiator: a user whose wrong password shows only in a later result, and who locks out."""
    pin_fields: ClassVar[tuple[str, ...]] = ()
    """The credentials of a PIN that only payouts carry. It locks too, but a wrong one is refused in the reply."""
    corridors: ClassVar[tuple[Corridor, ...]] = ()
    """Where it pays, and what each place needs. A destination is checked against these before `vet_payout`.

    A rail may list none, as when the places depend on the account. Its `vet_payout` then checks everything.
    """
    kinds: ClassVar[tuple[Kind, ...]] = ("phone",)
    """With no corridors: what the console offers to send to."""

    @property
    def sends_unlisted(self) -> bool:
        """Whether it can send money that no pull would show. After a restore, a statement or a person must."""
        return False

    @abstractmethod
    def vet_payout(self, amount: Money, destination: Destination) -> None:
        """Raises Invalid for what the provider would refuse or round, or the credentials do not cover."""

    def can_refund(self, original: Original) -> bool:
        """False if the provider has no refund of this payment. It then goes back as a payout to the payer's phone."""
        return True

    def vet_refund(self, amount: Money, original: Original) -> None:
        """As `vet_payout`. It is asked only if `can_refund`."""
        raise NotImplementedError

    def payout_reference(self, token: str) -> str:
        """`token` is 28 hex digits that name the request."""
        return f"po-{token}"

    async def prepare_payout(self, transfer: Transfer) -> str | None:
        """Steps that move no money and can be repeated, such as naming a recipient. `send` gets the result."""
        return None

    @abstractmethod
    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        """Makes the one call that moves money. The class of a ProviderError decides what happens next.

        `config` or `decline`: a definite no, except that `Refused` is first confirmed by a query.
        `provider`: surely nothing happened, so it is tried again.
        `unknown`: it may be paid. A refusal as a duplicate is `unknown`, since the first send stands.
        """

    @abstractmethod
    def deduplicates(self, transfer: Transfer) -> bool:
        """Whether the provider is documented to refuse a second send of this `provider_reference`."""

    def can_query_payout(self, transfer: Transfer) -> bool:
        return True

    @abstractmethod
    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        """Notices about this payout alone; none if the answer comes by webhook. May raise NeverReceived."""

    async def submit_otp(self, transfer: Transfer, otp: str) -> list[Notice]:
        """A wrong password raises ProviderError, and leaves the payout waiting."""
        raise Invalid("otp", "is not asked for by this provider.")

    async def resend_otp(self, transfer: Transfer) -> None:
        """Has the provider send the password again. A rail that has `submit_otp` has this too."""
        raise Invalid("otp", "is not asked for by this provider.")
