"""Puts a line's periods where they belong, after a slip or a wrong clock has put them elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import dropwhile, zip_longest

from risiti.features.subscriptions import durations
from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.outbox.leaps import SLACK


@dataclass(frozen=True, slots=True)
class Time:
    """A period that stays, with what is paid for it, or else time that a person gave."""

    at: datetime
    period: Period | None = None
    minor: int = 0
    given: timedelta = timedelta()


def lay_out(subscriber: Subscriber, subscription: Subscription, first: Period, times: Sequence[Time]) -> None:
    """Each follows the one before, or starts when it was paid for or given if service would have stopped by then."""
    plan, zone = subscriber.plan_of(subscription), subscriber.zone
    end, anchor_day = first.until_before, first.anchor_before
    for time in times:
        start = end if end and time.at < end + durations.length(plan.grace) else time.at
        before, period = {"until_before": end, "anchor_before": anchor_day}, time.period
        if period and period.starts_at != period.until_before and not _is_misdated(subscriber, period):
            start = max(start, period.starts_at)  # It began late, perhaps after a wait for the network.
        whole_end = period and durations.after(period.starts_at, plan.period, zone, period.anchor_before)[0]
        if period and period.ends_at == whole_end:  # It stays a whole period, though months differ in length.
            end, anchor_day = durations.after(start, plan.period, zone, anchor_day if start == end else None)
        else:
            end = start + (period.length if period else time.given)
            anchor_day = end.astimezone(zone).day
        if period:
            subscriber.change(period, starts_at=start, ends_at=end, **before)
    if (end, anchor_day) != (subscription.paid_until, subscription.anchor_day):
        subscriber.end_at(subscription, end, anchor_day, "its periods start when they were really paid for")
        subscriber.announce("changed", subscription)


def move_misdated(subscriber: Subscriber, subscription: Subscription) -> None:
    """Periods that were bought from a wrong date start now, or at the end before them. What follows moves with them."""
    in_order = sorted(subscriber.standing(subscription), key=lambda each: each.starts_at)
    if not (periods := list(dropwhile(lambda each: not _is_misdated(subscriber, each), in_order))):
        return
    times, now = [], subscriber.unit.now
    for period, following in zip_longest(periods, periods[1:]):
        times.append(Time(now, period))
        end = following.until_before if following else subscription.paid_until
        if end and end > period.ends_at:
            times.append(Time(now, given=end - period.ends_at))
        if following and following.created_at < period.created_at:  # A true time can be a few seconds late.
            subscriber.change(following, created_at=period.created_at)
    lay_out(subscriber, subscription, periods[0], times)


def _is_misdated(subscriber: Subscriber, period: Period) -> bool:
    """A period starts at its purchase or at the end before it. Any other start was read from a clock that was ahead."""
    return subscriber.unit.now + SLACK < period.starts_at != period.until_before
