"""Credit buys whole periods, and the rest stays."""

from datetime import datetime, timedelta

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.features.subscriptions import durations
from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber, UntoldReceipt

# A fortune paid for an hourly plan must not make a transaction without end. What is left buys more later.
_MOST_AT_ONCE = 1000
LAST_YEAR = 2199
# A timer always runs a little late. Later than this, Risiti was down, and FreeRADIUS has ended the service itself.
_TIMER_SLACK = timedelta(hours=1)


def spend(subscriber: Subscriber) -> None:
    """New receipts count one at a time, so that each is told what it bought, however close together they came."""
    for receipt in subscriber.untold:
        subscriber.credit[receipt.currency] -= receipt.credited_minor
    for currency in list(subscriber.credit):
        _buy(subscriber, currency)
    for receipt in subscriber.untold:
        subscriber.credit[receipt.currency] += receipt.credited_minor
        _tell(subscriber, receipt, _buy(subscriber, receipt.currency))


def _next_to_end(subscriber: Subscriber, currency: str) -> Subscription | None:
    """Credit is saved up for whichever ends first, so that a cheap plan cannot starve a dear one."""
    return min(
        (
            each
            for each in subscriber.subscriptions.values()
            if each.enabled and subscriber.plan_of(each).currency == currency
        ),
        key=lambda each: (each.suspended, each.paid_until or each.created_at, each.id),
        default=None,
    )


def _buy(subscriber: Subscriber, currency: str) -> list[Subscription]:
    renewed: list[Subscription] = []
    while len(renewed) < _MOST_AT_ONCE:
        subscription = _next_to_end(subscriber, currency)
        if not subscription or subscription.suspended or subscriber.due_minor(subscription):
            break
        if subscription.paid_until and subscription.paid_until.year >= LAST_YEAR:
            break
        _renew(subscriber, subscription)
        renewed.append(subscription)
    return renewed


def _renew(subscriber: Subscriber, subscription: Subscription) -> None:
    unit, plan = subscriber.unit, subscriber.plan_of(subscription)
    start, end, anchor_day = following(subscriber, subscription, plan.period)
    if subscriber.was_shut_out(subscription) and not subscription.is_served(unit.now):
        subscriber.change(subscription, late_since=unit.now)
    price = Money(plan.amount_minor, plan.currency)
    period = subscriber.add(
        Period,
        "per",
        subscription_id=subscription.id,
        amount_minor=price.minor,
        currency=price.currency,
        starts_at=start,
        ends_at=end,
        until_before=subscription.paid_until,
        anchor_before=subscription.anchor_day,
    )
    subscriber.periods.append(period)
    subscriber.credit[price.currency] -= price.minor
    unit.post(accounts.customer(subscriber.customer_id), accounts.SERVICE, price, "period", None, subscription.id)
    subscriber.end_at(subscription, end, anchor_day, f"bought for {price}")
    subscriber.announce("extended", subscription)


def following(subscriber: Subscriber, subscription: Subscription, duration: str) -> tuple[datetime, datetime, int]:
    """The start, end and anchor day of more time: from the current end if service never stopped, else from now."""
    now = subscriber.unit.now
    if subscription.paid_until:
        end, anchor_day = durations.after(subscription.paid_until, duration, subscriber.zone, subscription.anchor_day)
        is_just_ending = subscription.status in ("active", "grace") and subscription.is_served(now - _TIMER_SLACK)
        if subscription.is_served(now) or (is_just_ending and end > now):
            return subscription.paid_until, end, anchor_day
    return now, *durations.after(now, duration, subscriber.zone)


def _tell(subscriber: Subscriber, receipt: UntoldReceipt, renewed: list[Subscription]) -> None:
    subscription = renewed[-1] if renewed else _next_to_end(subscriber, receipt.currency)
    data = {
        "receipt": receipt.id,
        "number": receipt.number,
        "amount_minor": receipt.amount_minor,
        "currency": receipt.currency,
        "customer": subscriber.customer_id,
        "credit_minor": subscriber.credit[receipt.currency],
        "periods": len(renewed),
        **dict.fromkeys(("subscription", "status", "paid_until", "due_minor")),
    }
    if subscription and (renewed or receipt.credited_minor):
        data |= {
            "subscription": subscription.id,
            "status": subscriber.status_of(subscription),
            "paid_until": subscription.paid_until,
            "due_minor": 0 if renewed else subscriber.due_minor(subscription),
        }
    subscriber.unit.emit_data("receipt.settled", receipt.id, data)


def make_up_wait(subscriber: Subscriber, subscription: Subscription, since: datetime, restored_at: datetime) -> None:
    """A late renewal starts when the login works again. Clearing `late_since` is why it moves only once."""
    if subscription.late_since != since or subscription.paid_until is None:
        return
    subscriber.change(subscription, late_since=None)
    if restored_at <= since:  # Two nodes' clocks can differ.
        return
    wait = restored_at - since
    for period in subscriber.standing():
        if period.subscription_id == subscription.id and period.created_at >= since:
            subscriber.change(period, starts_at=period.starts_at + wait, ends_at=period.ends_at + wait)
            if period.until_before and period.until_before > since:
                subscriber.change(period, until_before=period.until_before + wait)
    subscriber.move_end(subscription, subscription.paid_until + wait, "waited for service")
    subscriber.announce("changed", subscription)
