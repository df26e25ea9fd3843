"""The facts that a rail relies on without good evidence, and what a trial gives their judges to look at."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from risiti.common.money import Money
from risiti.rails.destination import Destination
from risiti.rails.exchanges import Exchange, StepName

Verdict = Literal["confirmed", "contradicted", "not_seen"]

_CLOCKS_DIFFER_BY = timedelta(minutes=10)  # Well under the smallest gap between two time zones.


@dataclass(frozen=True, slots=True, kw_only=True)
class Tried:
    """A payment, refund or payout that the trial started."""

    id: str
    amount: Money
    """What we asked for."""
    started_at: datetime
    status: str
    """In our books, and so by the rail's own reading. It is no evidence about that reading."""
    reference: str | None
    """Its `provider_reference`."""
    provider_id: str | None = None
    code: str | None = None
    """The account reference of a prompt or a deposit."""
    phone: str | None = None
    destination: Destination | None = None
    number: str | None = None
    """Its receipt's."""

    @property
    def marks(self) -> list[str]:
        """An exchange that has one of these in it is about this."""
        named = self.id, self.reference, self.provider_id, self.code, self.number
        return [each for each in named if each and len(each) >= 6]


@dataclass(frozen=True, slots=True, kw_only=True)
class Seen:
    """All that a trial saw. Secrets are blanked, and the rest is as it was sent."""

    credentials: Any
    live: bool
    exchanges: Sequence[Exchange]
    payment: Tried | None = None
    decline: Tried | None = None
    refund: Tried | None = None
    payout: Tried | None = None

    def calls(self, path: str = "", *, method: str | None = None, step: StepName | None = None) -> list[Exchange]:
        """Those that were answered and have `path` somewhere in theirs, oldest first."""
        return [
            each
            for each in self.exchanges
            if each.kind == "call" and each.status and path in each.path
            if method in (None, each.method) and step in (None, each.step)
        ]

    def callbacks(self, topic: str | None = None) -> list[Exchange]:
        """Oldest first, with those that we refused."""
        came = (each for each in self.exchanges if each.kind == "callback")
        return [each for each in came if topic in (None, each.path.split("/")[1])]


def about(tried: Tried | None, exchanges: Iterable[Exchange]) -> list[Exchange]:
    """Empty if the trial did not start it. A refund's exchanges often name its payment too."""
    return [each for each in exchanges if tried and each.mentions(tried.marks)]


def every(findings: Iterable[bool]) -> bool | None:
    """A judge's answer from several observations, of which there may be none."""
    found = list(findings)
    return all(found) if found else None


def of_whole(finding: bool | None, *, saw_it_all: bool) -> bool | None:
    """For a fact of several parts. Any one can contradict it, but only all of them together confirm it."""
    return None if finding and not saw_it_all else finding


def is_between(moment: datetime | None, start: datetime, end: datetime) -> bool:
    """Whether a provider's time, read in the zone that we assume, agrees with our own clock."""
    return moment is not None and start - _CLOCKS_DIFFER_BY <= moment <= end + _CLOCKS_DIFFER_BY


@dataclass(frozen=True, slots=True)
class Fact:
    id: str
    """Stored with each trial, so it never changes."""
    relies_on: str
    if_wrong: str
    """What the merchant would then meet."""
    judge: Callable[[Seen], bool | None] | None = None
    """Whether the fact holds, or None if the trial did not show it.

    It looks at the provider's own bytes, at what we sent or at our clock, and never at what the rail made of them.
    It says True only if what it saw would have looked otherwise were any part of `relies_on` false.
    """
    harmless: bool = False
    """No money is lost or booked wrongly if it is wrong, so a trial that contradicts it can still pass."""
    needs: str | None = None
    """What a trial must have for the judge to see anything, if an ordinary one may lack it."""

    def verdict(self, seen: Seen) -> Verdict:
        try:
            holds = self.judge(seen) if self.judge else None
        except ValueError:  # A body that the judge cannot read shows nothing either way.
            holds = None
        return "not_seen" if holds is None else "confirmed" if holds else "contradicted"
