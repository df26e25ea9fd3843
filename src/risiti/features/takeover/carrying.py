"""What a subscriber gets who is taken over again after an undo. It is pure.

They get what the earlier system has now. If their time and credit in Risiti were worth more, they also get the
difference, up to what they have paid Risiti. So a payment counts once, whether or not it was entered there.
"""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from fractions import Fraction
from math import floor

from risiti.features.subscriptions import durations
from risiti.features.subscriptions.model import Plan

# The two systems may count a month in different zones, so a renewal there can look a day or two short.
_SLACK = Fraction(1, 10)


@dataclass(frozen=True, slots=True)
class Position:
    paid_until: datetime | None
    credit_minor: int


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """A subscription that an undo handed back."""

    at: datetime
    plan: Plan
    paid_until: datetime | None


def carried(
    theirs: Position, line: Withdrawn, credit_minor: int, paid_minor: int, plan: Plan, now: datetime, zone: tzinfo
) -> Position:
    """`theirs` is the earlier system's, on `plan`. The two sums are the customer's in Risiti.

    Time is compared from the undo on, so what the earlier system has served since counts as given, and days on which it
    served nothing do not.
    """
    our_end, their_end = (max(end or line.at, line.at) for end in (line.paid_until, theirs.paid_until))
    if our_end > their_end:
        time_minor = line.plan.amount_minor * durations.count(their_end, our_end, line.plan.period, zone)
    else:  # It sells whole periods. Any rest is the days between the undo and a renewal there.
        time_minor = Fraction(
            -plan.amount_minor * floor(durations.count(our_end, their_end, plan.period, zone) + _SLACK)
        )
    owed_minor = round(time_minor) + credit_minor - theirs.credit_minor
    if owed_minor <= 0 or paid_minor <= 0:
        return theirs
    if time_minor <= 0 or owed_minor > paid_minor:
        return Position(theirs.paid_until, theirs.credit_minor + min(owed_minor, paid_minor))
    # On a dearer plan the same value lasts less long.
    at_new_price_minor = plan.amount_minor * durations.count(their_end, our_end, plan.period, zone)
    return Position(max(their_end, now) + (our_end - their_end) * float(time_minor / at_new_price_minor), credit_minor)
