"""Undoing what credit bought when it was given by mistake. The business bears its own slip, so no debt is left."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from risiti.common.money import Money
from risiti.features.subscriptions import durations, returning
from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber

_WHY = "it was bought with credit that was given by mistake"


@dataclass(frozen=True, slots=True)
class Slip:
    """Credit that should never have been given, and that has now been taken away again."""

    amount: Money
    given_at: datetime
    receipt_id: str | None
    later_credit: Sequence[tuple[datetime, int]]
    """What the customer has rightly been credited since, oldest first."""


def undo(subscriber: Subscriber, slip: Slip) -> None:
    """Whole periods go back, used or not. The rest start when the customer's own money would have bought them."""
    currency, left_minor = slip.amount.currency, slip.amount.minor
    bought = [each for each in subscriber.standing() if each.created_at >= slip.given_at and each.currency == currency]
    given_after = _given_after(subscriber, bought)
    for period in returning.latest_first(bought, slip.receipt_id):
        if left_minor > 0 and subscriber.shortfall_minor(currency):
            left_minor -= returning.cut_at(subscriber, period, period.starts_at, _WHY)

    affordable_at = _when_affordable(subscriber, slip, [each for each in bought if each.returned_minor is None])
    for subscription in subscriber.subscriptions.values():
        own = [each for each in bought if each.subscription_id == subscription.id]
        _start_no_sooner(subscriber, subscription, own, affordable_at, given_after)


def _given_after(subscriber: Subscriber, periods: Sequence[Period]) -> dict[str, timedelta]:
    """The time that a person gave between each period and the next."""
    given = {}
    for subscription in subscriber.subscriptions.values():
        own = [each for each in periods if each.subscription_id == subscription.id]
        for period, following in pairwise([*own, None]):
            if period and (end := following.until_before if following else subscription.paid_until):
                given[period.id] = max(end - period.ends_at, timedelta())
    return given


def _when_affordable(subscriber: Subscriber, slip: Slip, periods: Sequence[Period]) -> dict[str, datetime]:
    """Replays the customer's credit without the slip."""
    later_credit, at = list(slip.later_credit), slip.given_at
    credit_minor = subscriber.credit[slip.amount.currency] + sum(each.amount_minor for each in periods)
    credit_minor -= sum(minor for _, minor in later_credit)
    times = {}
    for period in periods:
        while credit_minor < period.amount_minor and later_credit:
            at, minor = later_credit.pop(0)
            credit_minor += minor
        credit_minor -= period.amount_minor
        times[period.id] = at
    return times


def _start_no_sooner(
    subscriber: Subscriber,
    subscription: Subscription,
    periods: Sequence[Period],
    affordable_at: dict[str, datetime],
    given_after: dict[str, timedelta],
) -> None:
    plan = subscriber.plan_of(subscription)
    end: datetime | None = None  # Set once a period has moved, since all later ones then follow it.
    anchor_day, given = None, timedelta()
    for period in periods:
        if period.returned_minor is None:
            start, at = end or period.starts_at, affordable_at[period.id]
            is_late = at > start + durations.length(plan.grace)
            if is_late or end:
                start = at if is_late else start
                whole_end, _ = durations.after(period.starts_at, plan.period, subscriber.zone, period.anchor_before)
                until_before = end or period.until_before
                if whole_end == period.ends_at:  # It stays a whole period, though months differ in length.
                    end, anchor_day = durations.after(
                        start, plan.period, subscriber.zone, None if is_late else anchor_day
                    )
                else:
                    end, anchor_day = start + period.length, None
                subscriber.change(period, starts_at=start, ends_at=end, until_before=until_before)
        if end:
            given += given_after.get(period.id, timedelta())
    if end:
        why = "its periods start when they were really paid for"
        subscriber.end_at(subscription, end, anchor_day or end.astimezone(subscriber.zone).day, why)
        if given:
            subscriber.move_end(subscription, end + given, "given time is kept")
        subscriber.announce("changed", subscription)
