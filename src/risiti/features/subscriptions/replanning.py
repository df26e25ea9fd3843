"""A change of plan makes and loses no value: what is unused returns to the credit, and buys the new plan."""

from datetime import datetime, timedelta

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.features.subscriptions import buying, durations, returning
from risiti.features.subscriptions.model import Plan, Subscription
from risiti.features.subscriptions.subscriber import Subscriber

_WHY = "the plan changed"


def change_now(subscriber: Subscriber, subscription: Subscription, plan: Plan) -> None:
    now, end, late_since = subscriber.unit.now, subscription.paid_until, subscription.late_since
    periods = [each for each in subscriber.standing(subscription) if each.ends_at > now]
    start = min([now, *(each.used_until(now) for each in periods)])
    # Time that a person gave has no value, and keeps its length.
    given = (end or now) - now - sum((each.ends_at - max(each.starts_at, now) for each in periods), timedelta())
    returned_minor = sum(returning.cut_at(subscriber, each, each.used_until(now), _WHY) for each in reversed(periods))
    if (imported_until := subscription.imported_until) and imported_until > now:
        given -= imported_until - now
        start, value_minor = _return_imported(subscriber, subscription, imported_until)
        returned_minor += value_minor

    subscriber.plans[plan.id] = plan
    subscriber.change(subscription, plan_id=plan.id, next_plan_id=None, next_plan_at=None, late_since=late_since)
    if returned_minor:
        if subscription.paid_until and subscription.paid_until > start:
            subscriber.move_end(subscription, start, _WHY)
        _buy_back(subscriber, subscription, start, returned_minor)
        if given > timedelta():
            subscriber.move_end(subscription, max(subscription.paid_until or now, now) + given, "given time is kept")


def change_at_period_end(subscriber: Subscriber, subscription: Subscription, plan: Plan) -> None:
    """The period under way runs on, on the old plan. Asking for that plan calls off a change that is waiting."""
    returned_minor = returning.return_unstarted(subscriber, subscription, _WHY)
    end = subscription.paid_until
    if end is None or end <= subscriber.unit.now:
        change_now(subscriber, subscription, plan)
        return
    subscriber.plans[plan.id] = plan
    if plan.id == subscription.plan_id:
        subscriber.change(subscription, next_plan_id=None, next_plan_at=None)
    else:
        subscriber.change(subscription, next_plan_id=plan.id, next_plan_at=end)
    if returned_minor:
        _buy_back(subscriber, subscription, end, returned_minor)


def _return_imported(subscriber: Subscriber, subscription: Subscription, until: datetime) -> tuple[datetime, int]:
    """Time that was paid for elsewhere is worth its plan's price. Gives when its unused part starts, and its value."""
    plan, now = subscriber.plan_of(subscription), subscriber.unit.now
    step = durations.step_of(durations.after(now, plan.period, subscriber.zone)[0] - now)
    start = until + (now - until) // step * step
    value = Money(int(plan.amount_minor * durations.count(start, until, plan.period, subscriber.zone)), plan.currency)
    subscriber.add_credit(accounts.OPENING, value, "imported time returned", subscription.id)
    subscriber.change(subscription, imported_until=None)
    return start, value.minor


def _buy_back(subscriber: Subscriber, subscription: Subscription, start: datetime, returned_minor: int) -> None:
    """A subscription that is suspended or cancelled spends no credit but what its own time returned."""
    credit_minor = subscriber.credit[subscriber.plan_of(subscription).currency]
    budget_minor = credit_minor if subscription.is_running else min(credit_minor, returned_minor)
    buying.buy_from(subscriber, subscription, start, budget_minor)
