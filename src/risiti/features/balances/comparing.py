"""Comparing readings with the books. It does no I/O.

A reading is brought up to now by adding the money that moved after it. The opening reading, brought up to now, is what
the books say. The latest one is what the provider says. Money that moved before a reading is in that reading already,
so booking it late changes neither figure.
"""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Literal, NamedTuple

Role = Literal["opening", "latest"]
Status = Literal["differs", "not_read", "in_flight", "agrees"]

MOST_NEAR = 50


class Near(NamedTuple):
    """Money that was booked after a reading, and may be on the other side of it than its time says."""

    seconds: float
    """From the reading to the money. It is positive if the money counts as later."""
    minor: int
    wallet_minor: int


@dataclass(slots=True, kw_only=True)
class Reading:
    """A row of `balance_readings`. The migration says what each field is."""

    tenant_id: str
    connection_id: str
    currency: str
    role: Role
    id: str
    at: datetime
    typed_by: str | None
    spendable_minor: int
    rest_minor: int | None
    for_phones_minor: int | None
    sending_minor: int
    gone_back_minor: int
    counted_to: datetime
    after_minor: int = 0
    after_wallet_minor: int = 0
    near: list[Near] = field(default_factory=list)
    differs_since: datetime | None = None

    @property
    def told_minor(self) -> int:
        return self.spendable_minor + (self.rest_minor or 0)

    @property
    def is_whole(self) -> bool:
        return self.rest_minor is not None

    def shifts(self) -> set[int]:
        """By how much it would be brought up too far, for each place at which it may really have cut the stream."""
        shifts = {0}
        for sign in (1, -1):
            side = sorted((each for each in self.near if (each.seconds > 0) == (sign > 0)), key=_distance)
            amounts = [sign * (each.minor if self.is_whole else each.wallet_minor) for each in side]
            shifts.update(amounts, accumulate(amounts))
        return shifts


def _distance(near: Near) -> float:
    return abs(near.seconds)


def nearest(near: list[Near]) -> list[Near]:
    return sorted(near, key=_distance)[:MOST_NEAR]


@dataclass(frozen=True, slots=True)
class Carried:
    """A reading, counted up to now."""

    reading: Reading
    settled_minor: int
    """What settlements have given the spendable part since."""
    unsettled_minor: int
    """What awaits settlement now, by the books."""
    unsettled_since_minor: int
    """The part of that which was paid after the reading."""

    @property
    def spendable_since_minor(self) -> int:
        return self.reading.after_wallet_minor + self.settled_minor

    @property
    def since_minor(self) -> int:
        return self.reading.after_minor if self.reading.is_whole else self.spendable_since_minor

    @property
    def untold_minor(self) -> int:
        return 0 if self.reading.is_whole else self.unsettled_minor

    @property
    def maybe_twice_minor(self) -> int:
        """What is counted both in the reading and as unsettled, if payments go straight to the spendable part."""
        return 0 if self.reading.is_whole else self.unsettled_minor - self.unsettled_since_minor

    @property
    def minor(self) -> int:
        return self.reading.told_minor + self.since_minor + self.untold_minor


@dataclass(frozen=True, slots=True)
class Comparison:
    """One currency of one connection."""

    opening: Carried
    latest: Carried

    @property
    def is_first(self) -> bool:
        return self.opening.reading.id == self.latest.reading.id

    @property
    def apart_minor(self) -> int:
        return self.latest.minor - self.opening.minor

    @property
    def maybe_twice_minor(self) -> int:
        return self.latest.maybe_twice_minor - self.opening.maybe_twice_minor

    @property
    def status(self) -> Status:
        """Only the latest reading is allowed for. The next one ends its doubt, and nothing would end the opening's."""
        if not self.apart_minor:
            return "agrees"
        last = self.latest.reading
        # A payout in flight makes a reading too low, and a refund that waits to be netted makes it too high.
        rests = (self.apart_minor - late - twice for late in last.shifts() for twice in (0, self.maybe_twice_minor))
        return "in_flight" if any(-last.sending_minor <= rest <= last.gone_back_minor for rest in rests) else "differs"

    @property
    def difference_minor(self) -> int:
        """Positive if the provider holds more than the books say."""
        return self.apart_minor if self.status == "differs" else 0

    @property
    def may_be_in_opening(self) -> bool:
        """Whether money that was on its way at the opening could account for the difference. Only a person can say."""
        first = self.opening.reading
        rests = (self.difference_minor + early for early in first.shifts())
        return self.status == "differs" and any(-first.gone_back_minor <= it <= first.sending_minor for it in rests)
