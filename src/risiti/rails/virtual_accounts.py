"""What a rail provides if its provider gives each customer a bank account of their own to pay into."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """Whom an account is for. `reference` and `email` are saved before the first call, and never change."""

    reference: str
    email: str
    name: str
    phone: str | None = None

    @property
    def first_and_last_name(self) -> tuple[str, str]:
        """Providers insist on both, so a name of one word serves twice."""
        first, _, rest = self.name.partition(" ")
        return first, rest.strip() or first


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Identity:
    """Proof of who the holder is. It lives for one request, and no part of it may be stored or logged."""

    bvn: str | None = None
    nin: str | None = None
    bank_code: str | None = None
    bank_account: str | None = None
    """With `bank_code`, an account that the holder has already, under that BVN."""

    @property
    def numbers(self) -> dict[str, str]:
        return {name: number for name, number in (("bvn", self.bvn), ("nin", self.nin)) if number}

    def blanked_in(self, text: str) -> str:
        """A provider's refusal can quote what it was sent."""
        for number in filter(None, (self.bvn, self.nin, self.bank_account)):
            text = text.replace(number, "[redacted]")
        return text


@dataclass(frozen=True, slots=True, kw_only=True)
class BankAccount:
    account_number: str
    bank_name: str
    account_name: str | None
    currency: str
    provider_id: str
    """What `close_account` needs."""
    deposit_reference: str
    """The `Movement.account_reference` of each deposit."""
    account_holder: str | None = None
    """Their `Movement.account_holder`. Needed if the provider may later give that reference to someone else."""
    payer_key: str | None = None
    """Their `Movement.payer_key`. Needed if `find_account` can find an account that a merchant made by hand."""


class OpensAccounts(ABC):
    """Each call raises ProviderError."""

    knows_holder_by_email: ClassVar[bool] = False
    """Two customers with one address would get the same account."""
    needs_identity: ClassVar[bool] = True
    """A live account is refused without a BVN or a NIN."""

    @abstractmethod
    async def find_account(self, holder: Holder) -> BankAccount | None:
        """The holder's open account. None if there is none, or if the provider cannot be asked. It changes nothing."""

    @abstractmethod
    async def open_account(self, holder: Holder, identity: Identity, bank: str | None) -> BankAccount:
        """Called only when `find_account` gives None. `bank` is the provider's own name for a preferred one."""

    @abstractmethod
    async def close_account(self, provider_id: str) -> None:
        """Safe to repeat, even once the number is someone else's."""
