"""What a rail provides if its provider can be asked about the tenant's own money."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from risiti.rails.listing import Turn
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance, Covered, Settlement
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field


@dataclass(frozen=True, slots=True)
class Known:
    """What the books have already, so that a rail asks only for what they lack."""

    start: datetime
    """They book nothing from before it."""
    itemised: Collection[str] = ()
    """The keys of the settlements whose payments they know."""
    unsettled: Sequence[str] = ()
    """The numbers of recent payments that no settlement covers, oldest first."""

    def lacks_payments_of(self, settlement: Settlement) -> bool:
        """Listing them takes a call for every few payments, so it is done once, when the settlement has been sent."""
        is_booked = settlement.state == "sent" and settlement.occurred_at >= self.start.replace(microsecond=0)
        return is_booked and settlement.key not in self.itemised


async def with_their_payments(
    pages: AsyncIterator[list[Field]],
    known: Known,
    read: Callable[[Field], Settlement],
    list_payments: Callable[[Field], Awaitable[tuple[Covered, ...]]],
) -> AsyncIterator[list[Notice]]:
    """Turns a provider's list of settlements, newest first, into a page for each, oldest first."""
    for row in reversed([row async for rows in pages for row in rows]):
        page: list[Notice] = []
        with kept_if_unreadable(row, page):
            settlement = read(row)
            if known.lacks_payments_of(settlement):
                settlement = replace(settlement, covers=await list_payments(row))
            page.append(Notice("settlement", row.raw(), settlement))
        yield page


class ListsSettlements(ABC):
    @abstractmethod
    def settlements(self, since: datetime, known: Known, turn: Turn) -> AsyncIterator[list[Notice]]:
        """Pages of the settlements and top-ups from `since` until now, and perhaps more. Raises ProviderError."""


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
