"""Handing subscribers back to the system that they came from."""

from collections import Counter
from collections.abc import Collection
from datetime import tzinfo

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.features.subscriptions import store
from risiti.features.subscriptions.model import Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, columns

_THEIRS = f"SELECT {columns(Subscription)} FROM subscriptions WHERE tenant_id = $1 AND login = ANY ($2)"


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


async def mark_returned(tx: Sql, tenant_id: str, customer_ids: Collection[str]) -> None:
    """Call it under their locks, in the transaction that subscribes them again."""
    await tx.execute(
        """UPDATE subscriptions SET withdrawn_at = NULL, version = version + 1
           WHERE tenant_id = $1 AND customer_id = ANY ($2) AND withdrawn_at IS NOT NULL""",
        *(tenant_id, list(customer_ids)),
    )
