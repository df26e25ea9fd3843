"""Handing subscribers back to the system that they came from, and receiving them again."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo

from risiti.books.rules import accounts
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.common.money import Money
from risiti.features.subscriptions import durations, returning, store
from risiti.features.subscriptions.model import Period, Plan, Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, columns

_THEIRS = f"SELECT {columns(Subscription)} FROM subscriptions WHERE tenant_id = $1 AND login = ANY ($2)"
_WITHDRAWN_AND_NEW = f"""
    SELECT {columns(Subscription)}, (SELECT to_json(plans) FROM plans WHERE tenant_id = $1 AND id = plan_id) AS plan
    FROM subscriptions
    WHERE tenant_id = $1 AND customer_id = ANY ($2) AND (withdrawn_at IS NOT NULL OR id = ANY ($3))"""


async def withdraw(tx: Sql, books: Books, actor: Actor, zone: tzinfo, logins: Collection[str], why: str) -> set[str]:
    """Cancels the subscriptions of these logins and takes the logins off them. Returns their customers.

    Unlike any other cancellation, it announces no change of access, so nothing shuts the logins out. Nor does any time
    return to the credit, where another line could spend it: that time is now the earlier system's to give.
    """
    customer_ids = {row["customer_id"] for row in await tx.fetch(_THEIRS, actor.tenant_id, list(logins))}
    async with books.open(tx, actor, LoadPlan(locked_customers=customer_ids)) as unit:
        subscribers = []
        for row in map(dict, await tx.fetch(_THEIRS, actor.tenant_id, list(logins))):
            tags = tuple(row.pop("tags"))
            subscription = Subscription(**row, tags=tags)
            subscriber = Subscriber(unit, zone, subscription.customer_id, Counter())
            subscriber.track(subscription)
            unit.audit(subscription, subscription.status, "cancelled", f"{why}, and it gave up {subscription.login}")
            subscriber.change(
                subscription, enabled=False, status="cancelled", login=None, late_since=None, withdrawn_at=unit.now
            )
            subscriber.track(subscription)
            subscriber.announce("cancelled", subscription)
            subscriber.publish()
            subscribers.append(subscriber)
        await store.save_subscribers(tx, subscribers)
    return customer_ids


async def resume(
    tx: Sql, books: Books, actor: Actor, zone: tzinfo, successors: Sequence[Subscription]
) -> dict[str, Money]:
    """Moves the periods that were unused at the withdrawal onto each customer's new subscription, as its last days.

    Left on the cancelled one, they would be what a reversal takes back, and the subscriber would keep the time. Call it
    under the customers' locks, in the transaction that subscribes them again. It returns, by customer, the value that
    the new subscription has no time for. That is in their credit now.
    """
    new_ids = {each.customer_id: each.id for each in successors}
    rows = await tx.fetch(_WITHDRAWN_AND_NEW, actor.tenant_id, list(new_ids), list(new_ids.values()))
    returning_ids, unplaced = {row["customer_id"] for row in rows if row["withdrawn_at"]}, {}
    if not returning_ids:
        return {}
    async with books.open(tx, actor, LoadPlan(locked_customers=returning_ids)) as unit:
        subscribers = {id: Subscriber(unit, zone, id, Counter()) for id in returning_ids}
        for row in (dict(each) for each in rows if each["customer_id"] in subscribers):
            plan, tags = Plan.model_validate(row.pop("plan")), tuple(row.pop("tags"))
            subscribers[row["customer_id"]].plans[plan.id] = plan
            subscribers[row["customer_id"]].track(Subscription(**row, tags=tags))
        for id, subscriber in subscribers.items():
            new = subscriber.subscriptions[new_ids[id]]
            old, since = max(
                ((each, each.withdrawn_at) for each in subscriber.subscriptions.values() if each.withdrawn_at),
                key=lambda pair: pair[1],
            )
            await store.read_periods(tx, subscriber, since)
            currency = subscriber.plan_of(new).currency
            if not old.enabled and subscriber.plan_of(old).currency == currency:
                _move_periods(subscriber, old, new, since)
            if subscriber.credit[currency]:
                unplaced[id] = Money(subscriber.credit[currency], currency)
            for each in subscriber.subscriptions.values():
                subscriber.change(each, withdrawn_at=None)
        await store.save_subscribers(tx, list(subscribers.values()))
    return unplaced


def _move_periods(subscriber: Subscriber, old: Subscription, new: Subscription, since: datetime) -> None:
    """The new end stays as it is. Time since the withdrawal counts, since the earlier system may have served it."""
    plan, end = subscriber.plan_of(new), new.paid_until
    for period in reversed(subscriber.standing(old)):
        unused_from = period.used_until(since)
        length, earliest = period.ends_at - unused_from, min(unused_from, since)
        minor = returning.cut_at(subscriber, period, unused_from, "it was taken over again")
        if not (minor and end and end > since):
            continue
        if period.plan_id != plan.id:
            whole = durations.after(since, plan.period, subscriber.zone)[0] - since
            length = whole * (minor / plan.amount_minor)
        start = max(end - length, earliest)
        if start < end and (minor := int(minor * durations.ratio(end - start, length))):
            subscriber.add(
                Period,
                "per",
                subscription_id=new.id,
                plan_id=plan.id,
                receipt_id=period.receipt_id,
                amount_minor=minor,
                currency=plan.currency,
                starts_at=start,
                ends_at=end,
                until_before=start,
                anchor_before=start.astimezone(subscriber.zone).day,
            )
            subscriber.add_credit(accounts.SERVICE, Money(-minor, plan.currency), "period", new.id)
            subscriber.change(new, imported_until=start)
            end = start
