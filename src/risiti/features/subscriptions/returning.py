"""Time goes back, and what was paid for it returns to the credit. Time that was used stays paid for."""

from collections.abc import Collection
from datetime import datetime, timedelta

from risiti.books.rules import accounts
from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.features.subscriptions import durations
from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber


def cover_shortfall(subscriber: Subscriber, receipt_id: str | None = None, *, goes_whole: bool = False) -> None:
    """Money has gone back, so the time that it bought shrinks in proportion.

    With `goes_whole`, a payment is undone: periods go back whole, and other money that went into them is credit again.
    That ends at the first period that no payment bought whole, since the money before it was time and not credit.
    """
    for period in latest_first(subscriber.standing(), receipt_id):
        if short_minor := subscriber.shortfall_minor(period.currency):
            price_minor = subscriber.plan_of(subscriber.subscriptions[period.subscription_id]).amount_minor
            goes_whole = goes_whole and bool(period.receipt_id) and period.amount_minor >= price_minor
            kept_minor = 0 if goes_whole else max(period.amount_minor - short_minor, 0)
            end = period.starts_at + durations.share(period.length, kept_minor, period.amount_minor)
            if end > (used_until := period.used_until(subscriber.unit.now)):
                _cut(subscriber, period, end, kept_minor, "its money was taken back")
            else:
                cut_at(subscriber, period, used_until, "its money was taken back")


def latest_first(periods: Collection[Period], receipt_id: str | None) -> list[Period]:
    """The order in which time goes back. The lines that the receipt paid for come before any other."""
    lines = {each.subscription_id for each in periods if receipt_id and each.receipt_id == receipt_id}
    return sorted(periods, key=lambda each: each.subscription_id in lines)[::-1]


def return_unstarted(subscriber: Subscriber, subscription: Subscription, why: str) -> int:
    unstarted = [each for each in subscriber.standing(subscription) if each.starts_at > subscriber.unit.now]
    return sum(cut_at(subscriber, period, period.starts_at, why) for period in reversed(unstarted))


def end_earlier(subscriber: Subscriber, subscription: Subscription, until: datetime, why: str) -> None:
    """Time that was given or imported goes first, for nothing. Bought time goes last, and its value returns."""
    now, periods = subscriber.unit.now, subscriber.standing(subscription)
    started, unstarted = ([each for each in periods if (each.starts_at > now) == later] for later in (False, True))
    used = [each.used_until(now) for each in started if each.used_until(now) > each.starts_at]
    if used and until < max(used):
        raise Invalid("until", f"must not be before {iso(max(used))}, since paid time was used up to then.")

    returned_minor = 0
    for period, start in reversed(_earliest_starts(subscriber, subscription, started, unstarted)):
        returned_minor += cut_at(subscriber, period, period.starts_at + max(until - start, timedelta()), why)
    for period in reversed(started):
        returned_minor += cut_at(subscriber, period, max(until, period.starts_at), why)

    # What is left of the unstarted periods moves up, into the time that was given or imported.
    limit = until
    for period in reversed(unstarted):
        if period.returned_minor is None:
            if period.ends_at > limit:
                start = limit - period.length
                subscriber.change(period, starts_at=start, ends_at=limit, until_before=start)
            limit = period.starts_at
    imported_until = subscription.imported_until and min(subscription.imported_until, limit)
    # Otherwise the value that has just returned would buy the same time again at once.
    renews_at_end = subscription.renews_at_end or returned_minor > 0
    subscriber.change(subscription, imported_until=imported_until, renews_at_end=renews_at_end)
    subscriber.move_end(subscription, until, why)
    subscriber.announce("shortened", subscription)


def _earliest_starts(
    subscriber: Subscriber, subscription: Subscription, started: list[Period], unstarted: list[Period]
) -> list[tuple[Period, datetime]]:
    """When each could have started with no given or imported time before it. That may lie in the past."""
    grace = durations.length(subscriber.plan_of(subscription).grace)
    starts, ends = [], [each.ends_at for each in started]
    for period in unstarted:
        starts.append((period, start := max([period.created_at - grace, *ends])))
        ends = [start + period.length]
    return starts


def cut_at(subscriber: Subscriber, period: Period, end: datetime, why: str) -> int:
    """Ends the period there, if that is sooner. Gives the value that returns."""
    if end >= period.ends_at:
        return 0
    kept_minor = int(period.amount_minor * durations.ratio(end - period.starts_at, period.length))
    return _cut(subscriber, period, end, kept_minor, why)


def keep_share(subscriber: Subscriber, period: Period, kept_minor: int, why: str) -> int:
    """Leaves only what that much pays for, even if more was used. Gives the value that returns."""
    if kept_minor >= period.amount_minor:
        return 0
    end = period.starts_at + durations.share(period.length, kept_minor, period.amount_minor)
    return _cut(subscriber, period, end, kept_minor, why)


def _cut(subscriber: Subscriber, period: Period, end: datetime, kept_minor: int, why: str) -> int:
    subscription = subscriber.subscriptions[period.subscription_id]
    returned = Money(period.amount_minor - kept_minor, period.currency)
    subscriber.add_credit(accounts.SERVICE, returned, "period returned", subscription.id)

    note, paid_until = f"{returned} returned, as {why}", subscription.paid_until or period.ends_at
    if paid_until == period.ends_at and end == period.starts_at:
        subscriber.end_at(subscription, period.until_before, period.anchor_before, note)
    else:  # Time that a person gave since then stays.
        subscriber.move_end(subscription, paid_until - (period.ends_at - end), note)
    if kept_minor:
        subscriber.change(period, ends_at=end, amount_minor=kept_minor)
    else:
        subscriber.change(period, returned_minor=period.amount_minor)
        if subscription.late_since and period.starts_at <= subscription.late_since:
            subscriber.change(subscription, late_since=None)
    subscriber.announce("shortened", subscription)
    return returned.minor


def close_debts(subscriber: Subscriber) -> None:
    """A review of a negative balance stays open for as long as time that was used is not paid for."""
    for review in subscriber.unit.open_debts(subscriber.customer_id):
        if review.currency:
            if not (owed_minor := subscriber.shortfall_minor(review.currency)):
                subscriber.unit.resolve(review, "made whole")
            elif owed_minor < (review.amount_minor or 0):
                summary = f"Money was taken back after its time was used. {Money(owed_minor, review.currency)} is owed."
                subscriber.unit.change(review, amount_minor=owed_minor, summary=summary)
