"""Making, showing and cancelling bills."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from risiti.books.model import Customer, Order
from risiti.books.rules import order_states
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.fields import AmountMinor, Form, Id, Name, Phone, Reference, View, line
from risiti.common.ids import new_id
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, NotFound
from risiti.features.bills import renewal_orders
from risiti.features.bills.opt_in import as_refusal, kenyan_phone, manager_of
from risiti.features.bills.renewal_orders import Renewal
from risiti.features.customers import customers
from risiti.features.orders import orders
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.outbox import NewJob, enqueue, listen
from risiti.outbox.event_types import SUBSCRIPTION_EVENTS
from risiti.rails import safaricom
from risiti.rails.mpesa.bill_manager import Invoice
from risiti.tenants.keys import Caller
from risiti.tenants.tenants import Tenant

SEND_JOB = "bill.send"
FOLLOW_JOB = "bill.follow"
RENEW_JOB = "bill.renew"
Status = Literal["pending", "sent", "failed", "cancelled"]

_FOLLOWED = (
    "receipt.recorded",
    "receipt.assigned",
    "order.paid",
    "order.cancelled",
    "order.reopened",
    "order.paid_again",
)
_ACCOUNT_LENGTH = 20  # The most that a payer can type at a paybill.
_MAX_ITEMS = 100
_TITLE_LENGTH = 100
Title = Annotated[str, line(_TITLE_LENGTH)]
_SHOWN = """(SELECT bills.*, (SELECT coalesce(json_agg(json_build_object('receipt', receipt_id, 'confirmed', confirmed)
                                                      ORDER BY receipt_id), '[]')
                              FROM bill_acknowledgements AS each
                              WHERE (each.tenant_id, each.bill_id) = (bills.tenant_id, bills.id)) AS acknowledgements,
                   subscription_id, orders.status = 'paid' AS paid
             FROM bills JOIN orders ON (orders.tenant_id, orders.id) = (bills.tenant_id, order_id)) AS shown"""


class BillItem(Form):
    name: Name
    amount_minor: AmountMinor


class NewBill(Form):
    connection: Id
    order: Reference | None = Field(
        None, description="An order's id or reference. The bill is for all that it still owes."
    )
    subscription: Id | None = Field(None, description="Paying renews it. If there is no such order, one is made.")
    title: Title | None = Field(None, description="What it is for, such as Water. Unset: the subscription's plan.")
    due_date: date | None = Field(None, description="Unset: the day on which the subscription ends, or today.")
    period: Annotated[str, line(50)] | None = Field(None, description="Unset: the due date's month.")
    name: Name | None = Field(None, description="Unset: that of the order's customer.")
    phone: Phone | None = Field(None, description="Unset: that of the order's customer.")
    items: list[BillItem] = Field([], max_length=_MAX_ITEMS)


class Acknowledgement(View):
    receipt: str
    confirmed: bool = Field(description="False if no reply came. It is not sent again.")


class BillView(View):
    id: str
    status: Status
    connection: str = Field(validation_alias="connection_id")
    order: str = Field(validation_alias="order_reference")
    order_id: str
    subscription: str | None = Field(validation_alias="subscription_id")
    paid: bool = Field(description="Whether its order is paid.")
    amount_minor: int
    currency: str = "KES"
    title: str
    period: str
    due_date: date
    name: str
    phone: str
    items: list[BillItem]
    failure: str | None
    acknowledgements: list[Acknowledgement]
    created_at: datetime


async def create(engine: Engine, caller: Caller, form: NewBill) -> tuple[BillView, bool]:
    """The bill, and whether it is new: an order has one standing bill, so a repeat sends no second SMS."""
    tenant_id, actor = caller.tenant.id, caller.actor
    await check_connection(engine, caller.tenant, form.connection)
    if form.order:
        form = form.model_copy(update={"order": await orders.reference_of(engine.db, tenant_id, form.order)})
    if form.subscription:
        customer_id = (await subscriber(engine.db, tenant_id, form.subscription)).id
    elif missing := next((name for name in ("order", "title", "due_date") if getattr(form, name) is None), None):
        raise Invalid(missing, "is needed, unless the bill is for a subscription.")
    else:
        customer_id = None

    async def work(tx: Sql) -> tuple[BillView, bool]:
        reference, now = form.order or renewal_orders.new_reference(), engine.clock.now()
        async with engine.books.open(tx, actor, plan_for(reference, customer_id)) as unit:
            if form.subscription is None:
                return await add(tx, actor, form, now)
            renewal, made = await renewal_orders.renewal_of(tx, tenant_id, form.subscription), None
            if order := order_states.by_reference(unit, reference):
                _tie(unit, order, renewal)
            elif form.order is None and renewal.order and renewal.order.asks_for(renewal.due):
                reference = renewal.order.reference
            else:
                made = renewal_orders.add(unit, renewal, reference)
        if made:
            await renewal_orders.remember(tx, renewal, made)
        return await add(tx, actor, completed(form, renewal, reference, now), now)

    return await engine.db.atomically(work)


async def check_connection(engine: Engine, tenant: Tenant, connection_id: str) -> None:
    connection = await engine.connections.get(tenant, connection_id)
    if not manager_of(connection).opted_in:
        raise Conflict(f"Opt in first, with POST /v1/connections/{connection.id}/bill-manager.", code="not-opted-in")
    if not connection.enabled:
        raise Conflict(f"Connection {connection.id} is disabled.")


async def subscriber(db: Sql, tenant_id: str, subscription_id: str) -> Customer:
    """The customer of a subscription that Bill Manager can bill for."""
    renewal = await renewal_orders.renewal_of(db, tenant_id, subscription_id)
    if renewal.status == "cancelled":
        raise Conflict(f"Subscription {subscription_id} is cancelled.")
    if renewal.due.currency != "KES":
        raise Invalid("subscription", f"is in {renewal.due.currency}, and M-Pesa takes KES only.")
    return await customers.identify(db, tenant_id, renewal.customer_id)


def plan_for(reference: str, subscriber_id: str | None) -> LoadPlan:
    """Locks the order, so that whatever closes it finds the bill, and the subscriber, so that the sum due holds."""
    plan = order_states.plan_for(reference)
    plan.locked_customers |= {subscriber_id} if subscriber_id else set()
    return plan


def _tie(unit: UnitOfWork, order: Order, renewal: Renewal) -> None:
    if order.subscription_id == renewal.subscription_id:
        return
    if order.customer_id != renewal.customer_id:
        raise Invalid("order", "must be an order of the subscription's customer.")
    if order.subscription_id:
        raise Conflict(f"Order {order.reference} is for subscription {order.subscription_id}.")
    if not order.is_open:
        raise Conflict(f"Order {order.id} is {order.status}, so it cannot be billed.")
    unit.change(order, subscription_id=renewal.subscription_id)
    unit.audit(order, None, "note", f"It renews subscription {renewal.subscription_id}.")


def completed(form: NewBill, renewal: Renewal, reference: str, now: datetime) -> NewBill:
    """Takes from the subscription what the form leaves out."""
    title, due_date = form.title or renewal.plan_name[:_TITLE_LENGTH], form.due_date or renewal.due_date(now)
    return form.model_copy(update={"order": reference, "title": title, "due_date": due_date})


async def follow_subscriptions(tx: Sql, tenant_id: str) -> None:
    await listen(tx, tenant_id, RENEW_JOB, "", SUBSCRIPTION_EVENTS)


async def add(tx: Sql, actor: Actor, form: NewBill, now: datetime) -> tuple[BillView, bool]:
    """The form names its order, title and due date."""
    tenant_id = actor.tenant_id
    order = await _order(tx, tenant_id, str(form.order))
    details = _details(form, order)
    if known := await standing(tx, tenant_id, order["id"]):
        if any(known[name] != value for name, value in details.items()):
            raise Conflict(f"Order {form.order} has bill {known['id']}. Cancel it first.", bill=known["id"])
        return await get(tx, tenant_id, known["id"]), False
    id, owed = new_id("bil"), _owed(order, form)
    row = {"tenant_id": tenant_id, "id": id, "order_id": order["id"], "order_reference": form.order, **details}
    row |= {"amount_minor": owed.minor, "status": "pending", "created_at": now}
    row |= {"order_round": order["times_reopened"], "is_renewal_order": order["is_renewal_order"]}
    places = ", ".join(f"${number}" for number in range(1, len(row) + 1))
    await tx.execute(f"INSERT INTO bills ({', '.join(row)}) VALUES ({places})", *row.values())
    await audit.write(tx, actor, now, id, "pending")
    await listen(tx, tenant_id, FOLLOW_JOB, "", _FOLLOWED)
    if order["subscription_id"]:
        await follow_subscriptions(tx, tenant_id)
    job = NewJob(tenant_id=tenant_id, kind=SEND_JOB, lane=form.connection, subject_id=id, run_at=now, created_at=now)
    await enqueue(tx, [job])
    return await get(tx, tenant_id, id), True


async def _order(tx: Sql, tenant_id: str, reference: str) -> Row:
    order = await tx.fetchrow(
        """SELECT orders.*, customers.name, customers.phone, EXISTS (
               SELECT FROM renewal_orders AS made WHERE (made.tenant_id, made.subscription_id, made.order_id)
                   = ($1, orders.subscription_id, orders.id)) AS is_renewal_order
           FROM orders
           LEFT JOIN customers ON (customers.tenant_id, customers.id) = (orders.tenant_id, customer_id)
           WHERE orders.tenant_id = $1 AND reference = $2""",
        *(tenant_id, reference),
    )
    if order is None:
        raise NotFound("order", reference)
    return order


def _details(form: NewBill, order: Row) -> dict[str, Any]:
    name, phone = form.name or order["name"], form.phone or order["phone"]
    if not (name and phone):
        raise Invalid("phone" if name else "name", "is needed, since the order has no customer with one.")
    return {
        "connection_id": form.connection,
        "title": form.title,
        "period": form.period or f"{form.due_date:%B %Y}",
        "due_date": form.due_date,
        "name": name,
        "phone": kenyan_phone(phone),
        "items": [item.model_dump() for item in form.items],
    }


def _owed(order: Row, form: NewBill) -> Money:
    if order["status"] not in ("pending", "processing"):
        raise Conflict(f"Order {order['id']} is {order['status']}, so it cannot be billed.")
    if len(order["reference"]) > _ACCOUNT_LENGTH:
        raise Invalid("order", f"is what the payer types as the account, so may have {_ACCOUNT_LENGTH} characters.")
    owed = Money(order["amount_minor"] - order["paid_minor"], order["currency"])
    safaricom.vet(owed, None, max_shillings=owed.minor)  # A large bill can be paid in parts.
    if form.items and sum(item.amount_minor for item in form.items) != owed.minor:
        raise Invalid("items", f"must add up to the {owed} that is owed.")
    return owed


async def cancel(engine: Engine, caller: Caller, id: str) -> BillView:
    bill = await one(engine.db, "bill", "bills", caller.tenant.id, id)
    if bill["status"] == "pending":
        raise Conflict(f"Bill {id} is still being sent. Try again shortly.", retry_after=5)
    if bill["status"] == "sent":
        with as_refusal():
            await withdraw(engine, caller.actor, bill)
    return await get(engine.db, caller.tenant.id, id)


async def withdraw(engine: Engine, actor: Actor, bill: Row) -> None:
    await manager_of(await engine.connections.by_id(bill["connection_id"])).cancel(bill["id"])
    await move(engine, actor, bill, "cancelled")


async def move(engine: Engine, actor: Actor, bill: Row, status: Status, failure: str | None = None) -> None:
    async with engine.db.transaction() as tx:
        if await tx.fetchval(
            "UPDATE bills SET status = $4, failure = $5 WHERE (tenant_id, id, status) = ($1, $2, $3) RETURNING true",
            *(actor.tenant_id, bill["id"], bill["status"], status, failure),
        ):
            await audit.write(tx, actor, engine.clock.now(), bill["id"], status, failure)


async def standing(db: Sql, tenant_id: str, order_id: str | None) -> Row | None:
    return await db.fetchrow(
        "SELECT * FROM bills WHERE tenant_id = $1 AND order_id = $2 AND status IN ('pending', 'sent')",
        *(tenant_id, order_id),
    )


async def awaiting_payment(db: Sql, tenant_id: str, subscription_id: str) -> bool:
    return bool(
        await db.fetchval(
            """SELECT true FROM orders JOIN bills ON (bills.tenant_id, bills.order_id) = ($1, orders.id)
               WHERE orders.tenant_id = $1 AND subscription_id = $2 AND orders.status IN ('pending', 'processing')
                 AND customer_id = (SELECT customer_id FROM subscriptions WHERE tenant_id = $1 AND id = $2)
                 AND bills.status IN ('pending', 'sent') LIMIT 1""",
            *(tenant_id, subscription_id),
        )
    )


def invoice_of(bill: Row) -> Invoice:
    return Invoice(
        account_reference=bill["order_reference"],
        amount=Money(bill["amount_minor"], "KES"),
        items=[(item["name"], Money(item["amount_minor"], "KES")) for item in bill["items"]],
        **{name: bill[name] for name in ("id", "title", "period", "due_date", "name", "phone")},
    )


async def get(db: Sql, tenant_id: str, id: str) -> BillView:
    return BillView.model_validate(await one(db, "bill", _SHOWN, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, status: Status | None) -> Page[BillView]:
    of_customer = "order_id IN (SELECT id FROM orders WHERE tenant_id = $1 AND customer_id = ?)"
    where = {"status = ?": status}
    return await page(db, BillView.model_validate, _SHOWN, tenant_id, paging, where, customer=of_customer)
