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
