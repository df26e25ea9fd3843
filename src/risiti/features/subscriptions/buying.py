"""Credit buys whole periods, and the rest stays."""

from datetime import datetime

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.features.subscriptions import choosing, durations
from risiti.features.subscriptions.model import Period, Subscription
from risiti.features.subscriptions.subscriber import Subscriber, UntoldReceipt

# A fortune paid for an hourly plan must not make a transaction without end. What is left buys more later.
_MOST_AT_ONCE = 1000
LAST_YEAR = 2199


def spend(subscriber: Subscriber) -> None:
    """New receipts count one at a time, so that each is told what it bought, however close together they came."""
    for receipt in subscriber.untold:
        subscriber.credit[receipt.currency] -= receipt.credited_minor
    for currency in list(subscriber.credit):
        _buy_in_turn(subscriber, currency, None, [])
    for receipt in subscriber.untold:
        subscriber.credit[receipt.currency] += receipt.credited_minor
        _tell(subscriber, receipt, _buy_with(subscriber, receipt))
    for currency in list(subscriber.credit):
        _keep_one_served(subscriber, currency)


def _keep_one_served(subscriber: Subscriber, currency: str) -> None:
    """The line that the credit was kept for may just have run out. Then it goes to one that it covers."""
    lines = choosing.in_turn(subscriber, currency)
    if any(each.is_served(subscriber.unit.now) or each.saved_for for each in lines):
        return
    if line := next((each for each in lines if _can_renew(subscriber, each)), None):
        _renew(subscriber, line, None)


def _buy_with(subscriber: Subscriber, receipt: UntoldReceipt) -> list[Subscription]:
    """Gives the subscription of each period that it bought."""
    renewed: list[Subscription] = []
    if not receipt.credited_minor:
        return renewed
    for each in choosing.in_turn(subscriber, receipt.currency):
        subscriber.change(each, renews_at_end=False)
    if named := choosing.named_by(subscriber, receipt):
        subscriber.change(named, saved_for=True)
        while len(renewed) < _MOST_AT_ONCE and _can_renew(subscriber, named):
            renewed.append(_renew(subscriber, named, receipt.id))
    else:
        renewed += renew_each(subscriber, choosing.meant_by_sum(subscriber, receipt), receipt.id)
    return _buy_in_turn(subscriber, receipt.currency, receipt.id, renewed)


def renew_each(subscriber: Subscriber, lines: list[Subscription], receipt_id: str) -> list[Subscription]:
    """One period for each line, as far as the credit reaches."""
    return [_renew(subscriber, each, receipt_id) for each in lines if _can_renew(subscriber, each)]


def _buy_in_turn(
    subscriber: Subscriber, currency: str, receipt_id: str | None, renewed: list[Subscription]
) -> list[Subscription]:
    while len(renewed) < _MOST_AT_ONCE:
        lines = choosing.in_turn(subscriber, currency)
        # A line whose time is up does not wait its turn, or it would be cut off with its price in the credit.
        candidates = [*lines[:1], *(each for each in lines if subscriber.is_ending(each))]
        if receipt_id is None and _is_kept_for_lapsed_line(subscriber, lines):
            del candidates[0]
        if not (line := next((each for each in candidates if _can_renew(subscriber, each)), None)):
            break
        renewed.append(_renew(subscriber, line, receipt_id))
    return renewed


def _is_kept_for_lapsed_line(subscriber: Subscriber, lines: list[Subscription]) -> bool:
    """Its customer was told a sum due that counts on this credit, so only new money may pay ahead for a live line."""
    is_short = (each.is_running and not subscriber.is_live(each) and subscriber.due_minor(each) for each in lines)
    return any(is_short) and subscriber.is_live(lines[0])


def _can_renew(subscriber: Subscriber, subscription: Subscription) -> bool:
    end = subscription.paid_until
    if end and (end.year >= LAST_YEAR or (subscription.renews_at_end and subscriber.unit.now < end)):
        return False
    return subscription.is_running and not subscriber.due_minor(subscription)


def _renew(subscriber: Subscriber, subscription: Subscription, receipt_id: str | None) -> Subscription:
    plan = subscriber.plan_to_buy(subscription)
    start, end, anchor_day = following(subscriber, subscription, plan.period)
    subscriber.note_if_late(subscription)
    _add_period(subscriber, subscription, start, end, anchor_day, plan.amount_minor, receipt_id)
    return subscription


def buy_from(subscriber: Subscriber, subscription: Subscription, start: datetime, budget_minor: int) -> None:
    """For value that a change of plan returned. It buys whole periods or, if it is too little for one, a part."""
    plan = subscriber.plan_to_buy(subscription)
    periods, rest_minor = divmod(max(budget_minor, 0), plan.amount_minor)
    for minor in [plan.amount_minor] * min(periods, _MOST_AT_ONCE) or filter(None, [rest_minor]):
        if start.year >= LAST_YEAR:
            break
        end, _ = durations.after(start, plan.period, subscriber.zone, subscription.anchor_day)
        # What has passed of the day under way is not yet used, and must not be charged for by the hour instead.
        start += durations.used(durations.share(end - start, minor, plan.amount_minor), subscriber.unit.now - start)
        end, anchor_day = durations.after(start, plan.period, subscriber.zone, subscription.anchor_day)
        if minor < plan.amount_minor:
            end = start + durations.share(end - start, minor, plan.amount_minor)
            anchor_day = end.astimezone(subscriber.zone).day
        _add_period(subscriber, subscription, start, end, anchor_day, minor, None)
        start = end


def _add_period(
    subscriber: Subscriber,
    subscription: Subscription,
    start: datetime,
    end: datetime,
    anchor_day: int,
    minor: int,
    receipt_id: str | None,
) -> None:
    price = Money(minor, subscriber.plan_of(subscription).currency)
    period = subscriber.add(
        Period,
        "per",
        subscription_id=subscription.id,
        plan_id=subscriber.plan_to_buy(subscription).id,
        receipt_id=receipt_id,
        amount_minor=price.minor,
        currency=price.currency,
        starts_at=start,
        ends_at=end,
        until_before=subscription.paid_until,
        anchor_before=subscription.anchor_day,
    )
    subscriber.periods.append(period)
    subscriber.add_credit(accounts.SERVICE, Money(-minor, price.currency), "period", subscription.id)
    subscriber.change(subscription, saved_for=False, renews_at_end=False)
    subscriber.end_at(subscription, end, anchor_day, f"bought for {price}")
    subscriber.announce("extended", subscription)


def following(subscriber: Subscriber, subscription: Subscription, duration: str) -> tuple[datetime, datetime, int]:
    """The start, end and anchor day of more time: from the current end if service never stopped, else from now."""
    now = subscriber.unit.now
    if subscription.paid_until:
        end, anchor_day = durations.after(subscription.paid_until, duration, subscriber.zone, subscription.anchor_day)
        if subscription.is_served(now) or (subscriber.is_live(subscription) and end > now):
            return subscription.paid_until, end, anchor_day
    return now, *durations.after(now, duration, subscriber.zone)


def _tell(subscriber: Subscriber, receipt: UntoldReceipt, renewed: list[Subscription]) -> None:
    subscription = next(iter(renewed[-1:] or choosing.in_turn(subscriber, receipt.currency)), None)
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
    if subscription and receipt.credited_minor:
        data |= {
            "subscription": subscription.id,
            "status": subscriber.status_of(subscription),
            "paid_until": subscription.paid_until,
            "due_minor": 0 if renewed else subscriber.due_minor(subscription),
        }
    subscriber.unit.emit_data("receipt.settled", receipt.id, data)
