"""Making, showing and cancelling bills."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from risiti.books.model import reference_key
from risiti.books.rules.load_plan import LoadPlan
from risiti.common.errors import Conflict, Invalid, NotFound
from risiti.common.fields import AmountMinor, Form, Id, Name, Phone, Reference, View, line
from risiti.common.ids import new_id
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.bills.opt_in import as_refusal, kenyan_phone, manager_of
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.outbox import NewJob, enqueue, listen
from risiti.rails import safaricom
from risiti.rails.mpesa.bill_manager import Invoice
from risiti.tenants.keys import Caller

SEND_JOB = "bill.send"
FOLLOW_JOB = "bill.follow"
Status = Literal["pending", "sent", "failed", "cancelled"]

_FOLLOWED = ("receipt.recorded", "receipt.assigned", "order.paid", "order.cancelled")
_ACCOUNT_LENGTH = 20  # The most that a payer can type at a paybill.
_MAX_ITEMS = 100
_SHOWN = """(SELECT bills.*, (SELECT coalesce(json_agg(json_build_object('receipt', receipt_id, 'confirmed', confirmed)
                                                      ORDER BY receipt_id), '[]')
                              FROM bill_acknowledgements AS each
                              WHERE (each.tenant_id, each.bill_id) = (bills.tenant_id, bills.id)) AS acknowledgements
             FROM bills) AS shown"""


class Item(Form):
    name: Name
    amount_minor: AmountMinor


class NewBill(Form):
    connection: Id
    order: Reference = Field(description="The order's reference. The bill is for all that it still owes.")
    title: Annotated[str, line(100)] = Field(description="What it is for, such as Water.")
    due_date: date
    period: Annotated[str, line(50)] | None = Field(None, description="Unset: the due date's month.")
    name: Name | None = Field(None, description="Unset: that of the order's customer.")
    phone: Phone | None = Field(None, description="Unset: that of the order's customer.")
    items: list[Item] = Field([], max_length=_MAX_ITEMS)


class Acknowledgement(View):
    receipt: str
    confirmed: bool = Field(description="False if no reply came. It is not sent again.")


class BillView(View):
    id: str
    status: Status
    connection: str = Field(validation_alias="connection_id")
    order: str = Field(validation_alias="order_reference")
    order_id: str
    amount_minor: int
    currency: str = "KES"
    title: str
    period: str
    due_date: date
    name: str
    phone: str
    items: list[Item]
    failure: str | None
    acknowledgements: list[Acknowledgement]
    created_at: datetime


async def create(engine: Engine, caller: Caller, form: NewBill) -> tuple[BillView, bool]:
    """The bill, and whether it is new: an order has one standing bill, so a repeat sends no second SMS."""
    tenant_id, now = caller.tenant.id, engine.clock.now()
    connection = await engine.connections.get(caller.tenant, form.connection)
    if not manager_of(connection).opted_in:
        raise Conflict(f"Opt in first, with POST /v1/connections/{connection.id}/bill-manager.", code="not-opted-in")
    if not connection.enabled:
        raise Conflict(f"Connection {connection.id} is disabled.")
    # The order is locked, so that whatever closes it comes after the bill, and finds it.
    plan = LoadPlan(references={reference_key(form.order)})
    async with engine.db.transaction() as tx, engine.books.open(tx, caller.actor, plan):
        order = await _order(tx, tenant_id, form.order)
        details = _details(form, order)
        if known := await standing(tx, tenant_id, order["id"]):
            if any(known[name] != value for name, value in details.items()):
                raise Conflict(f"Order {form.order} has bill {known['id']}. Cancel it first.", bill=known["id"])
            return await get(tx, tenant_id, known["id"]), False
        id, owed = new_id("bil"), _owed(order, form)
        row = {"tenant_id": tenant_id, "id": id, "order_id": order["id"], "order_reference": form.order, **details}
        row |= {"amount_minor": owed.minor, "status": "pending", "created_at": now}
        places = ", ".join(f"${number}" for number in range(1, len(row) + 1))
        await tx.execute(f"INSERT INTO bills ({', '.join(row)}) VALUES ({places})", *row.values())
        await audit.write(tx, caller.actor, now, id, "pending")
        await listen(tx, tenant_id, FOLLOW_JOB, "", _FOLLOWED)
        job = NewJob(tenant_id=tenant_id, kind=SEND_JOB, lane=connection.id, subject_id=id, run_at=now, created_at=now)
        await enqueue(tx, [job])
        return await get(tx, tenant_id, id), True


async def _order(tx: Sql, tenant_id: str, reference: str) -> Row:
    order = await tx.fetchrow(
        """SELECT orders.*, customers.name, customers.phone FROM orders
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
        "period": form.period or form.due_date.strftime("%B %Y"),
        "due_date": form.due_date,
        "name": name,
        "phone": kenyan_phone(phone),
        "items": [item.model_dump() for item in form.items],
    }


def _owed(order: Row, form: NewBill) -> Money:
    if order["status"] not in ("pending", "processing"):
        raise Conflict(f"Order {order['id']} is {order['status']}, so it cannot be billed.")
    if len(form.order) > _ACCOUNT_LENGTH:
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
