"""Time goes back with the money that bought it, latest first, and its price returns to the credit."""

from datetime import datetime, timedelta

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber

_SECOND = timedelta(seconds=1)
_UNITS = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=1))


def cover_shortfall(subscriber: Subscriber) -> None:
    for period in reversed(subscriber.standing()):
        if period.ends_at > subscriber.unit.now and subscriber.shortfall_minor(period.currency):
            _take_back(subscriber, period, "its money was taken back")


def return_unstarted(subscriber: Subscriber, subscription: Subscription) -> None:
    for period in reversed(subscriber.standing()):
        if period.subscription_id == subscription.id and period.starts_at > subscriber.unit.now:
            _take_back(subscriber, period, "the plan changed")


def return_misdated(subscriber: Subscriber, subscription: Subscription, future: datetime) -> None:
    """A period starts at its purchase or at the end before it. Any other start was read from a clock that was ahead."""
    periods = [each for each in subscriber.standing() if each.subscription_id == subscription.id]
    misdated = [each.starts_at for each in periods if future < each.starts_at != each.until_before]
    for period in reversed(periods):
        if misdated and period.starts_at >= min(misdated):
            _take_back(subscriber, period, "the clock was wrong")


def _used(period: Period, now: datetime) -> timedelta:
    """In whole days, or in the largest unit that is shorter than the period. A prompt reversal so leaves no debt."""
    unit = next((each for each in _UNITS if each < period.ends_at - period.starts_at), _UNITS[-1])
    return max(now - period.starts_at, timedelta()) // unit * unit


def _take_back(subscriber: Subscriber, period: Period, why: str) -> None:
    unit, subscription = subscriber.unit, subscriber.subscriptions[period.subscription_id]
    length, used = period.ends_at - period.starts_at, _used(period, unit.now)
    kept_minor = period.amount_minor * (used // _SECOND) // (length // _SECOND)
    returned = Money(period.amount_minor - kept_minor, period.currency)
    subscriber.change(period, returned_minor=returned.minor)
    subscriber.credit[returned.currency] += returned.minor
    unit.post(
        accounts.SERVICE, accounts.customer(subscriber.customer_id), returned, "period returned", None, subscription.id
    )

    note, end = f"{returned} returned, as {why}", subscription.paid_until or period.ends_at
    if end == period.ends_at and not used:
        subscriber.end_at(subscription, period.until_before, period.anchor_before, note)
    else:  # Time that a person gave since then stays.
        subscriber.move_end(subscription, end - (length - used), note)
    if subscription.late_since and period.starts_at <= subscription.late_since:
        subscriber.change(subscription, late_since=None)
    subscriber.announce("shortened", subscription)


def close_debts(subscriber: Subscriber) -> None:
    """A review of a negative balance stays open for as long as time that was used is not paid for."""
    for review in subscriber.unit.open_debts(subscriber.customer_id):
        if review.currency:
            if not (owed_minor := subscriber.shortfall_minor(review.currency)):
                subscriber.unit.resolve(review, "made whole")
            elif owed_minor < (review.amount_minor or 0):
                summary = f"Money was taken back after its time was used. {Money(owed_minor, review.currency)} is owed."
                subscriber.unit.change(review, amount_minor=owed_minor, summary=summary)
