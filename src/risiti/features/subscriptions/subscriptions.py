"""What a tenant does to a subscription."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from pydantic import Field

from risiti.books.service import Books
from risiti.common.fields import Form, Id, Moment, Note
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.customers import customers
from risiti.features.subscriptions import buying, plans, replanning, returning, store
from risiti.features.subscriptions.durations import Duration
from risiti.features.subscriptions.model import Login, Status, Subscription, SubscriptionView, Tags
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.updating import updating
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, one, page


class NewSubscription(Form):
    customer: Id = Field(description="An id, or an account number.")
    plan: Id
    paid_until: Moment | None = Field(None, description="Time that was paid for elsewhere.")
    login: Login | None = Field(None, description="The user name on the router.")
    tags: Tags = Field((), description="To select by, such as its tower. They are kept in lower case.")


class SubscriptionChange(Form):
    plan: Id | None = None
    when: Literal["now", "period_end"] = Field("now", description="When the change of plan takes effect.")
    login: Login | None = None
    tags: Tags = Field((), description="Replaces those that it has.")
    suspended: bool = Field(False, description="Shuts the login out and stops renewals. The paid time runs on.")
    enabled: bool = Field(True, description="False cancels it.")
    reason: Note | None = Field(None, description="For the audit trail.")


class Extension(Form):
    period: Duration | None = Field(None, description="How much time to give. Or else `until`.")
    until: Moment | None = None
    reason: Note


class NewEnd(Form):
    until: Moment
    reason: Note


@asynccontextmanager
async def changing(tx: Sql, books: Books, actor: Actor, id: str) -> AsyncIterator[tuple[Subscriber, Subscription]]:
    row = await one(tx, "subscription", "subscriptions", actor.tenant_id, id)
    async with updating(tx, books, actor, [row["customer_id"]]) as (subscriber,):
        yield subscriber, subscriber.subscriptions[id]


async def create(engine: Engine, actor: Actor, form: NewSubscription) -> SubscriptionView:
    async def work(tx: Sql) -> SubscriptionView:
        customer = await customers.identify(tx, actor.tenant_id, form.customer)
        plan = await plans.on_offer(tx, actor.tenant_id, form.plan)
        await store.follow_credit(tx, actor.tenant_id, engine.clock.now())
        await free_login(tx, engine.books, actor, form.login)
        async with updating(tx, engine.books, actor, [customer.id]) as (subscriber,):
            subscription = subscriber.subscribe(plan, form.login, form.paid_until, tags=form.tags)
            if form.paid_until and subscriber.due_minor(subscription):
                subscriber.announce_status(subscription)
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


async def change(engine: Engine, actor: Actor, id: str, form: SubscriptionChange) -> SubscriptionView:
    if "when" in form.model_fields_set and not form.plan:
        raise Invalid("when", "goes with a plan.")

    async def work(tx: Sql) -> SubscriptionView:
        await free_login(tx, engine.books, actor, form.login, id)
        async with changing(tx, engine.books, actor, id) as (subscriber, subscription):
            await store.read_periods(tx, subscriber)
            await apply(tx, subscriber, subscription, form)
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


async def apply(tx: Sql, subscriber: Subscriber, subscription: Subscription, form: SubscriptionChange) -> None:
    """For a caller that has locked the subscriber, read its periods, and freed any new login."""
    version = subscription.version
    subscriber.change(subscription, **form.model_dump(exclude_unset=True, exclude={"plan", "when", "reason"}))
    if not subscription.enabled:
        returning.return_unstarted(subscriber, subscription, "the subscription was cancelled")
    if form.plan:
        await _change_plan(tx, subscriber, subscription, form.plan, form.when)
    if not subscription.is_running:  # The wait from now on is the tenant's choice, and not owed.
        subscriber.change(subscription, late_since=None)
    if subscription.version != version:
        subscriber.unit.audit(subscription, None, "changed", form.model_dump_json(exclude_unset=True))
        subscriber.announce("changed", subscription)


async def _change_plan(tx: Sql, subscriber: Subscriber, subscription: Subscription, plan_id: str, when: str) -> None:
    current = subscriber.plan_of(subscription)
    if plan_id == subscriber.plan_to_buy(subscription).id and (plan_id == current.id or when == "period_end"):
        return
    plan = current if plan_id == current.id else await plans.on_offer(tx, subscription.tenant_id, plan_id)
    if plan.currency != current.currency:
        raise Invalid("plan", f"is in {plan.currency}. Cancel this subscription, and create another.")
    if when == "period_end" or plan is current:
        replanning.change_at_period_end(subscriber, subscription, plan)
    else:
        replanning.change_now(subscriber, subscription, plan)


async def free_login(tx: Sql, books: Books, actor: Actor, login: str | None, for_id: str | None = None) -> None:
    """Letter case does not tell logins apart. A cancelled subscription gives its login up to another.

    A race ends at the unique index, and comes here again.
    """
    query = "SELECT id, login FROM subscriptions WHERE tenant_id = $1 AND lower(login) = lower($2) ORDER BY id"
    holders = {row["id"]: row["login"] for row in await tx.fetch(query, actor.tenant_id, login)}
    if holders.pop(for_id, None) == login:
        return
    for id, spelling in holders.items():
        async with changing(tx, books, actor, id) as (subscriber, holder):
            if holder.login == spelling:
                if holder.enabled:
                    raise Conflict(f"Another subscription ({id}) has the login {spelling}.", subscription=id)
                subscriber.change(holder, login=None)
                subscriber.unit.audit(holder, None, "changed", f"its login {spelling} went to another subscription")
                subscriber.announce("changed", holder)


async def set_end(engine: Engine, actor: Actor, id: str, form: NewEnd) -> SubscriptionView:
    async def work(tx: Sql) -> SubscriptionView:
        async with changing(tx, engine.books, actor, id) as (subscriber, subscription):
            why = f"the end was set: {form.reason}"
            if subscription.paid_until is None or form.until > subscription.paid_until:
                subscriber.move_end(subscription, form.until, why)
                subscriber.announce("extended", subscription)
            elif form.until < subscription.paid_until:
                await store.read_periods(tx, subscriber, form.until)
                returning.end_earlier(subscriber, subscription, form.until, why)
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


async def extend(engine: Engine, actor: Actor, id: str, form: Extension, keyed: Keyed) -> SubscriptionView:
    if (form.period is None) == (form.until is None):
        raise Invalid("period", "or until is needed, and not both.")

    async def work(tx: Sql) -> SubscriptionView:
        async with changing(tx, engine.books, actor, id) as (subscriber, subscription):
            if first_hash := await tx.fetchval(
                """SELECT request_hash FROM extensions
                   WHERE (tenant_id, subscription_id, idempotency_key) = ($1, $2, $3)""",
                *(actor.tenant_id, id, keyed.key),
            ):
                keyed.check(first_hash)
            else:
                await give(tx, subscriber, subscription, form, keyed)
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


async def give(tx: Sql, subscriber: Subscriber, subscription: Subscription, form: Extension, keyed: Keyed) -> None:
    """For a caller that has locked the subscriber."""
    now, why = subscriber.unit.now, f"given: {form.reason}"
    if not subscription.enabled:
        raise Conflict("That subscription is cancelled. Enable it first.")
    if form.period:
        _, end, anchor_day = buying.following(subscriber, subscription, form.period)
        if end.year > buying.LAST_YEAR:
            raise Invalid("period", f"would end after {buying.LAST_YEAR}.")
        subscriber.end_at(subscription, end, anchor_day, why)
    elif form.until and form.until > max(now, subscription.paid_until or now):
        subscriber.move_end(subscription, form.until, why)
    else:
        raise Invalid("until", "must lie in the future, and after paid_until.")
    subscriber.announce("extended", subscription)
    await tx.execute(
        """INSERT INTO extensions (tenant_id, subscription_id, idempotency_key, request_hash, created_at)
           VALUES ($1, $2, $3, $4, $5)""",
        *(subscription.tenant_id, subscription.id, keyed.key, keyed.request_hash, now),
    )


async def get(db: Sql, tenant_id: str, id: str) -> SubscriptionView:
    return SubscriptionView.model_validate(await one(db, "subscription", "subscriptions", tenant_id, id))


async def find(
    db: Sql,
    tenant_id: str,
    paging: Paging,
    *,
    status: Status | None = None,
    plan: str | None = None,
    login: str | None = None,
    restoring: bool | None = None,
    tag: str | None = None,
) -> Page[SubscriptionView]:
    where = {
        "status = ?": status,
        "plan_id = ?": plan,
        "login = ?": login,
        "tags @> jsonb_build_array(?::text)": tag and " ".join(tag.lower().split()),
        "(restoring_since IS NOT NULL) = ?": restoring,
    }
    return await page(db, SubscriptionView.model_validate, "subscriptions", tenant_id, paging, where)
