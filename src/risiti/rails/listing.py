"""What a rail provides if its provider can be asked what was paid."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from risiti.rails.notice import Notice

Turn = Callable[[], Awaitable[None]]
"""Awaited before each call to the provider, to stay within its rate limit."""


class Lists(ABC):
    lists_back: ClassVar[timedelta | None] = None
    """How old the oldest money is that it can list. None: no limit is known."""
    overlap: ClassVar[timedelta] = timedelta(hours=2)
    """How far each hourly pull reaches into the last one's window, for rows that appear late."""
    lists_everything: ClassVar[bool] = True
    """False if a payment's absence from the listing proves nothing."""
    resends_notices: ClassVar[bool] = False
    """True if it documents that it tries a refused notice again for an hour. A short outage then needs no pull."""

    @abstractmethod
    def listing(self, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
        """Pages of all that moved in the window, and perhaps more: payments, then any refunds and payouts.

        Each notice's body is its own row. Read each inside `kept_if_unreadable`, so that a bad one stops no other.
        Raises ProviderError.
        """


class LooksUp(ABC):
    @abstractmethod
    async def look_up(self, code: str, lookup_id: str) -> None:
        """Asks about one code. The answer comes to `lookup_id`'s own URL, as a notice marked `asked`."""


def lag(since: datetime, until: datetime, *, hourly: timedelta, nightly: timedelta) -> timedelta:
    """How far before a window to list, at a provider that lists by the time of creation.

    Most money moves soon after its row is made, and a little moves days later. So the long look back is paid for only
    by a window that includes midnight.
    """
    return hourly if since.astimezone(UTC).date() == until.astimezone(UTC).date() else nightly
