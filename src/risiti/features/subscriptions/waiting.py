"""No paid time runs while a login that should work is still shut out, as when the RADIUS database is down."""

from datetime import datetime, timedelta

from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber

_WHY = "waited for service"
_NO_WAIT = timedelta(minutes=1)  # A new subscription's password is set a moment after it is made.


def after_cut_off(subscriber: Subscriber, subscription: Subscription, shut_at: datetime, opened_at: datetime) -> None:
    """All that was bought since the cut-off starts when the login opened."""
    periods = [each for each in subscriber.standing(subscription) if each.created_at >= shut_at]
    _start_at(subscriber, subscription, periods, opened_at)


def after_time_out(subscriber: Subscriber, subscription: Subscription, shut_at: datetime, opened_at: datetime) -> None:
    """The network never heard of a renewal, and went by the old end. The renewal starts when the login opened."""
    if subscription.is_running:
        periods = [each for each in subscriber.standing(subscription) if each.ends_at > shut_at]
        _start_at(subscriber, subscription, periods, opened_at)


def after_refusal(subscriber: Subscriber, subscription: Subscription, since: datetime, opened_at: datetime) -> None:
    """Something of the network's own refused the login. All the time that was left then starts when it opened."""
    subscriber.change(subscription, late_since=None)
    subscriber.announce("changed", subscription)
    end, wait = subscription.paid_until, opened_at - since
    if not (subscription.is_running and end and end > since and wait >= _NO_WAIT):
        return
    if subscription.imported_until and subscription.imported_until > since:
        subscriber.change(subscription, imported_until=subscription.imported_until + wait)
    if not (periods := [each for each in subscriber.standing(subscription) if each.ends_at > since]):
        subscriber.move_end(subscription, end + wait, _WHY)
    elif (first := periods[0]).starts_at <= since:
        _start_at(subscriber, subscription, periods, first.starts_at + wait)
    elif first.until_before and first.until_before > since:  # Time that was imported or given comes first.
        subscriber.change(first, until_before=first.until_before + wait)
        _start_at(subscriber, subscription, periods, first.until_before)
    else:
        _start_at(subscriber, subscription, periods, opened_at)


def _start_at(subscriber: Subscriber, subscription: Subscription, periods: list[Period], opened_at: datetime) -> None:
    subscriber.change(subscription, late_since=None)
    subscriber.announce("changed", subscription)  # Even if the end stays, since they may not have been told it yet.
    # Two nodes' clocks can differ, so the login may seem to have opened first.
    if not periods or not subscription.paid_until or opened_at <= periods[0].starts_at:
        return
    later_by = opened_at - periods[0].starts_at
    for period in periods:
        if period is not periods[0] and period.until_before:
            # If the one before had run out, this one was bought late too, and now follows it without that gap.
            later_by -= period.starts_at - period.until_before
            subscriber.change(period, until_before=period.starts_at + later_by)
        subscriber.change(period, starts_at=period.starts_at + later_by, ends_at=period.ends_at + later_by)
    subscriber.move_end(subscription, subscription.paid_until + later_by, _WHY)
