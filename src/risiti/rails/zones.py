"""For a provider that marks its times as UTC, although they may be local."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, cast

from risiti.rails.notice import Movement, Notice

Zone = Literal["local", "utc"]


@dataclass(frozen=True, slots=True, kw_only=True)
class InEitherZone(Notice):
    """A listing's row whose time has two readings. Until one is chosen, its money's time spans both."""

    times: dict[Zone, datetime]
    zone: Zone | None = None
    """The reading that its money now has."""

    @property
    def money(self) -> Movement:
        return cast(Movement, self.says)

    def read_in(self, zone: Zone) -> "InEitherZone":
        return replace(self, zone=zone, says=replace(self.money, occurred_at=self.times[zone], occurred_until=None))
