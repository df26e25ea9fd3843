"""Bills that follow a subscription: one for each coming end, withdrawn once it is out of date."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field

from risiti import outbox
from risiti.common.daytime import next_daytime
from risiti.common.fields import Form, Id, View
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid
from risiti.features.bills import bills, renewal_orders, reopened
from risiti.features.bills.bills import NewBill, Title
from risiti.features.bills.opt_in import kenyan_phone
from risiti.features.bills.renewal_orders import Renewal
from risiti.features.orders import orders
from risiti.features.subscriptions.subscriptions import changing
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, one
from risiti.outbox import Job, Later, NewJob, Retry
from risiti.tenants import tenants
from risiti.tenants.keys import Caller

DaysBefore = Annotated[int, Field(strict=True, ge=0, le=60)]


class AutomaticBillsChange(Form):
    enabled: bool = Field(True, description="False sends no more. A bill that has been sent stands.")
    connection: Id | None = Field(None, description="Needed the first time.")
    days_before: DaysBefore = Field(7, description="How long before the end the bill is sent.")
    title: Title | None = Field(None, description="Null: the plan's name.")


class AutomaticBills(View):
    enabled: bool = False
    connection: str | None = None
    days_before: int = 7
    title: str | None = None


async def get(db: Sql, tenant_id: str, subscription_id: str) -> AutomaticBills:
    await one(db, "subscription", "subscriptions", tenant_id, subscription_id)
    row = await db.fetchrow(
        "SELECT *, connection_id AS connection FROM automatic_bills WHERE tenant_id = $1 AND subscription_id = $2",
        *(tenant_id, subscription_id),
    )
    return AutomaticBills(**dict(row or {}))


async def change(engine: Engine, caller: Caller, subscription_id: str, form: AutomaticBillsChange) -> AutomaticBills:
    """A first call switches them on, unless it says otherwise. A later one changes only what it names."""
    tenant_id, now = caller.tenant.id, engine.clock.now()
    old = await get(engine.db, tenant_id, subscription_id)
    new = old.model_copy(update=form.model_dump(exclude_unset=old.connection is not None))
    if new.connection is None:
        raise Invalid("connection", "is needed: the paybill whose Bill Manager sends the bills.")
    if new.enabled or new.connection != old.connection:
        await bills.check_connection(engine, caller.tenant, new.connection)
    if new.enabled:
        customer = await bills.subscriber(engine.db, tenant_id, subscription_id)
        if not customer.phone:
            raise Conflict("The customer has no phone number to send bills to.")
        kenyan_phone(customer.phone)
    async with engine.db.transaction() as tx:
        await tx.execute(
            """INSERT INTO automatic_bills (tenant_id, subscription_id, enabled, connection_id, days_before, title)
               VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant_id, subscription_id)
               DO UPDATE SET enabled = $3, connection_id = $4, days_before = $5, title = $6, wake_at = NULL""",
            *(tenant_id, subscription_id, new.enabled, new.connection, new.days_before, new.title),
        )
        await audit.write(tx, caller.actor, now, subscription_id, "automatic bills", new.model_dump_json())
        await bills.follow_subscriptions(tx, tenant_id)
        await look_again(tx, tenant_id, subscription_id, now)
    return new


async def look_again(db: Sql, tenant_id: str, subscription_id: str, now: datetime) -> None:
    await outbox.enqueue(db, [_job(tenant_id, subscription_id, now, now)])


def _job(tenant_id: str, subscription_id: str, at: datetime, now: datetime) -> NewJob:
    return NewJob(tenant_id=tenant_id, kind=bills.RENEW_JOB, subject_id=subscription_id, run_at=at, created_at=now)


async def keep_up(engine: Engine, job: Job) -> str | None:
    """Runs on each event of a subscription, and on its own timer. It goes by the state, so it is safe to repeat."""
    try:
        return await _keep_up(engine, job)
    except (Conflict, Invalid) as refusal:  # Such as a disabled connection, or an order that was paid just now.
        raise Retry(str(refusal)) from None


async def _keep_up(engine: Engine, job: Job) -> str | None:
    db, tenant_id, actor, id = engine.db, job.tenant_id, Actor.engine(job.tenant_id), str(job.subject_id)
    if id.startswith("evt_"):
        id = (await one(db, "event", "events", tenant_id, id))["subject_id"]
    settings, renewal = await get(db, tenant_id, id), await renewal_orders.renewal_of(db, tenant_id, id)
    if outdated := renewal.outdated_order(is_automatic=settings.enabled):
        if outdated.is_open:  # Its bill is withdrawn when it is cancelled.
            await orders.cancel(engine.books, actor, outdated.id)
        await renewal_orders.forget(db, tenant_id, renewal, outdated)
    if note := await reopened.bill_again(engine, actor, id, renewal.customer_id):
        return note
    if renewal.order and not outdated:
        return None
    if not settings.enabled or not renewal.wants_money:
        return None
    if (at := _time_to_send(renewal, settings, engine.clock.now())) is not None:
        await _wait(engine, job, id, at)
        return None
    return await _send(engine, actor, id, settings)


def _time_to_send(renewal: Renewal, settings: AutomaticBills, now: datetime) -> datetime | None:
    """None for now. Safaricom texts a bill as soon as it gets one, so a bill waits for daytime as a reminder does."""
    at = next_daytime(max(renewal.ends_at - timedelta(days=settings.days_before), now), renewal.zone, renewal.ends_at)
    return at if at > now else None


async def _wait(engine: Engine, job: Job, subscription_id: str, at: datetime) -> None:
    """A timer that a later one has replaced still runs, and finds nothing to do."""
    async with engine.db.transaction() as tx:
        if await tx.fetchval(
            """UPDATE automatic_bills SET wake_at = $3
               WHERE tenant_id = $1 AND subscription_id = $2 AND wake_at IS DISTINCT FROM $3 RETURNING true""",
            *(job.tenant_id, subscription_id, at),
        ):
            await outbox.enqueue(tx, [_job(job.tenant_id, subscription_id, at, engine.clock.now())])
        elif job.subject_id == subscription_id:  # This may be the timer itself, replayed too early.
            raise Later(at)


async def _send(engine: Engine, actor: Actor, subscription_id: str, settings: AutomaticBills) -> str | None:
    tenant_id, reference = actor.tenant_id, renewal_orders.new_reference()
    form = NewBill(connection=str(settings.connection), subscription=subscription_id, title=settings.title)
    await bills.check_connection(engine, await tenants.get(engine.db, tenant_id), form.connection)

    async def count_new_money(tx: Sql) -> str:
        async with changing(tx, engine.books, actor, subscription_id) as (subscriber, _):
            return subscriber.customer_id

    # Money that has just come, or that a cancelled order has just given back, changes the sum due.
    customer_id = await engine.db.atomically(count_new_money)

    async def work(tx: Sql) -> str | None:
        async with engine.books.open(tx, actor, bills.plan_for(reference, customer_id)) as unit:
            renewal = await renewal_orders.renewal_of(tx, tenant_id, subscription_id)
            if renewal.order or not renewal.wants_money or _time_to_send(renewal, settings, engine.clock.now()):
                return None
            if await bills.awaiting_payment(tx, tenant_id, subscription_id):
                return "A bill for an order of the merchant's own is waiting to be paid."
            order = renewal_orders.add(unit, renewal, reference)
        await renewal_orders.remember(tx, renewal, order)
        bill, _ = await bills.add(tx, actor, bills.completed(form, renewal, reference, unit.now), unit.now)
        return f"Made {bill.id}."

    return await engine.db.atomically(work)
