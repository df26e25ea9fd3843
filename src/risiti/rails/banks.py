"""What a rail provides if its provider lists banks, and tells whose an account is. None of it moves money."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from risiti.rails.calls import unknown
from risiti.rails.corridors import Corridor
from risiti.rails.destination import Destination
from risiti.rails.wire import Field


@dataclass(frozen=True, slots=True)
class Listed:
    """A bank or a branch. Each provider has codes of its own."""

    code: str
    name: str
    id: str | None = None
    """What the provider lists a bank's branches by."""


class KnowsBanks(ABC):
    """For a rail with corridors. Each method raises ProviderError if it gets no answer."""

    @abstractmethod
    async def banks(self, corridor: Corridor) -> list[Listed]:
        """Those that the corridor pays, without any wallets that the provider lists among them."""

    async def branches(self, bank: Listed) -> list[Listed]:
        """Asked only where the corridor needs a `branch_code`."""
        raise NotImplementedError

    @abstractmethod
    async def holder(self, corridor: Corridor, to: Destination) -> str:
        """The name on the account, as its bank or network has it."""


class KnowsWallets(ABC):
    """For a rail with no corridors, which pays only phones."""

    @abstractmethod
    async def wallet_holder(self, phone: str) -> str:
        """The name on the wallet of a phone that `vet_payout` accepts. Raises ProviderError."""


def name_in(field: Field) -> str:
    if name := field.text():
        return name
    raise unknown("unreadable_reply", "The name enquiry gave no name.")


def name_fits(given: str, on_account: str) -> bool:
    """Banks put names in any order, and people leave a middle name out."""
    return set() < _words(given) <= _words(on_account)


def _words(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.casefold()))
