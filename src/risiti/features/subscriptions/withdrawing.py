"""Handing subscribers back to the system that they came from."""

from collections import Counter
from collections.abc import Collection
from datetime import tzinfo

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.features.subscriptions import plans, returning, store
from risiti.features.subscriptions.model import Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, columns

_THEIRS = f"""
    SELECT {columns(Subscription)}, EXISTS (SELECT FROM periods
        WHERE tenant_id = $1 AND subscription_id = subscriptions.id AND returned_minor IS NULL) AS has_periods
    FROM subscriptions WHERE tenant_id = $1 AND login = ANY ($2)"""


async def withdraw(tx: Sql, books: Books, actor: Actor, zone: tzinfo, logins: Collection[str], why: str) -> set[str]:
    """Cancels the subscriptions of these logins and takes the logins off them. Returns their customers.

    Unlike any other cancellation, it announces no change of access, so nothing shuts the logins out.
    """
    customer_ids = {row["customer_id"] for row in await tx.fetch(_THEIRS, actor.tenant_id, list(logins))}
    async with books.open(tx, actor, LoadPlan(locked_customers=customer_ids)) as unit:
        subscribers = []
        for row in map(dict, await tx.fetch(_THEIRS, actor.tenant_id, list(logins))):
            has_periods, tags = row.pop("has_periods"), tuple(row.pop("tags"))
            subscription = Subscription(**row, tags=tags)
            subscriber = Subscriber(unit, zone, subscription.customer_id, Counter())
            subscriber.track(subscription)
            if has_periods:
                await store.read_periods(tx, subscriber)
                subscriber.plans[subscription.plan_id] = await plans.get(tx, actor.tenant_id, subscription.plan_id)
                returning.return_unstarted(subscriber, subscription, why)
            unit.audit(subscription, subscription.status, "cancelled", f"{why}, and it gave up {subscription.login}")
            subscriber.change(subscription, enabled=False, status="cancelled", login=None, late_since=None)
            subscriber.track(subscription)
            subscriber.announce("cancelled", subscription)
            subscriber.publish()
            subscribers.append(subscriber)
        await store.save_subscribers(tx, subscribers)
    return customer_ids
