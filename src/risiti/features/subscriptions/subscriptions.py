"""What a tenant does to a subscription."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import Field

from risiti.books.service import Books
from risiti.common.errors import Conflict, Invalid
from risiti.common.fields import Form, Id, Moment, Note
from risiti.engine import Engine
from risiti.features.customers import customers
from risiti.features.subscriptions import buying, plans, returning, store
from risiti.features.subscriptions.durations import Duration
from risiti.features.subscriptions.model import Login, Status, Subscription, SubscriptionView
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


class SubscriptionChange(Form):
    plan: Id | None = None
    login: Login | None = None
    suspended: bool = Field(False, description="Shuts the login out and stops renewals. The paid time runs on.")
    enabled: bool = Field(True, description="False cancels it.")


class Extension(Form):
    period: Duration | None = Field(None, description="How much time to give. Or else `until`.")
    until: Moment | None = None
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
        await _check_free(tx, actor.tenant_id, form.login)
        await store.follow_credit(tx, actor.tenant_id, engine.clock.now())
        async with updating(tx, engine.books, actor, [customer.id]) as (subscriber,):
            subscription = subscriber.subscribe(plan, form.login, form.paid_until)
            if form.paid_until and subscriber.due_minor(subscription):
                subscriber.announce_status(subscription)
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


async def change(engine: Engine, actor: Actor, id: str, form: SubscriptionChange) -> SubscriptionView:
    changes = form.model_dump(exclude_unset=True, exclude={"plan"})

    async def work(tx: Sql) -> SubscriptionView:
        async with changing(tx, engine.books, actor, id) as (subscriber, subscription):
            unit, version = subscriber.unit, subscription.version
            if form.login != subscription.login:
                await _check_free(tx, actor.tenant_id, form.login)
            if form.plan and form.plan != subscription.plan_id:
                await _change_plan(tx, subscriber, subscription, form.plan)
            subscriber.change(subscription, **changes)
            if not subscription.is_running:  # The wait from now on is the tenant's choice, and not owed.
                subscriber.change(subscription, late_since=None)
            if subscription.version != version:
                unit.audit(subscription, None, "changed", form.model_dump_json(exclude_unset=True))
                subscriber.announce("changed", subscription)
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


async def _change_plan(tx: Sql, subscriber: Subscriber, subscription: Subscription, plan_id: str) -> None:
    """The period under way runs on. The price of later ones buys the new plan instead."""
    plan = await plans.on_offer(tx, subscription.tenant_id, plan_id)
    if plan.currency != subscriber.plan_of(subscription).currency:
        raise Invalid("plan", f"is in {plan.currency}. Cancel this subscription, and create another.")
    await store.read_periods(tx, subscriber)
    returning.return_unstarted(subscriber, subscription)
    subscriber.plans[plan.id] = plan
    subscriber.change(subscription, plan_id=plan.id)


async def _check_free(tx: Sql, tenant_id: str, login: str | None) -> None:
    """A race ends at the unique index, and comes here again."""
    holder = await tx.fetchval("SELECT id FROM subscriptions WHERE tenant_id = $1 AND login = $2", tenant_id, login)
    if holder:
        raise Conflict(f"Subscription {holder} has the login {login}.", subscription=holder)


async def extend(engine: Engine, actor: Actor, id: str, form: Extension, keyed: Keyed) -> SubscriptionView:
    if (form.period is None) == (form.until is None):
        raise Invalid("period", "or until is needed, and not both.")

    async def work(tx: Sql) -> SubscriptionView:
        async with changing(tx, engine.books, actor, id) as (subscriber, subscription):
            slot = actor.tenant_id, id, keyed.key
            if first_hash := await tx.fetchval(
                """SELECT request_hash FROM extensions
                   WHERE (tenant_id, subscription_id, idempotency_key) = ($1, $2, $3)""",
                *slot,
            ):
                keyed.check(first_hash)
            else:
                _give(subscriber, subscription, form)
                await tx.execute(
                    """INSERT INTO extensions (tenant_id, subscription_id, idempotency_key, request_hash, created_at)
                       VALUES ($1, $2, $3, $4, $5)""",
                    *(*slot, keyed.request_hash, subscriber.unit.now),
                )
        return subscriber.view(subscription)

    return await engine.db.atomically(work)


def _give(subscriber: Subscriber, subscription: Subscription, form: Extension) -> None:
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
) -> Page[SubscriptionView]:
    where = {
        "status = ?": status,
        "plan_id = ?": plan,
        "login = ?": login,
        "(restoring_since IS NOT NULL) = ?": restoring,
    }
    return await page(db, SubscriptionView.model_validate, "subscriptions", tenant_id, paging, where)
