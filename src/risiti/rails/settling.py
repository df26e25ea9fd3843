"""What a rail provides if its provider can be asked about the tenant's own money."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from risiti.rails.listing import Turn
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance


class ListsSettlements(ABC):
    @abstractmethod
    def settlements(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        """Pages of the settlements and top-ups of the window, and perhaps more. Raises ProviderError."""


class TellsBalance(ABC):
    @abstractmethod
    async def balances(self) -> Sequence[Balance]:
        """One for each currency. Raises ProviderError."""


class CallsBackBalance(ABC):
    """For a provider that answers by webhook, about one account at a time."""

    @abstractmethod
    def balance_accounts(self) -> Sequence[str]:
        """Those whose balances add up to the connection's. Empty if its credentials do not allow asking."""

    @abstractmethod
    async def ask_balance(self, account: str, request_id: str) -> None:
        """The answer comes to `request_id`'s own URL, and says a `Balance` or a `Failure`. Raises ProviderError."""
