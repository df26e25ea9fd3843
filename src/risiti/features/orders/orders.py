"""Orders: sums owed, under the merchant's reference."""

from pydantic import Field

from risiti.books.model import Order, OrderStatus, Receipt
from risiti.books.rules import allocation, order_states, payment_states
from risiti.books.rules.changes import is_same
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import OrderView
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Id, Metadata, Reference
from risiti.common.ids import prefix_of
from risiti.common.money import Money
from risiti.errors import Conflict, Invalid, NotFound
from risiti.features.customers import customers
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, one, page
from risiti.tenants.keys import Caller


class NewOrder(Form):
    reference: Reference
    amount_minor: AmountMinor
    currency: CurrencyCode
    customer: Id | None = Field(None, description="An id, or an account number.")
    subscription: Id | None = Field(None, description="Once the order is paid, its money buys time on this.")
    metadata: Metadata = Field(default_factory=dict)


class OrderChange(Form):
    amount_minor: AmountMinor | None = None
    currency: CurrencyCode | None = None
    customer: Id | None = Field(None, description="An id, or an account number. Null leaves it with no customer.")
    metadata: Metadata = Field(default_factory=dict, description="Replaces all of it, in any state of the order.")

    @property
    def terms(self) -> list[str]:
        """The fields that were sent, and that say what is owed or by whom."""
        return sorted(self.model_fields_set - {"metadata"})


async def create(books: Books, caller: Caller, form: NewOrder) -> tuple[OrderView, bool]:
    """The order, and whether it is new: the same order under a known reference is that order."""
    amount = Money(form.amount_minor, form.currency)
    if await _reference_under_id(books.db, caller.tenant.id, form.reference):
        raise Invalid("reference", "is the id of an order that exists. A new order needs a reference of your own.")
    customer = await customers.payer_for(books.db, caller.tenant.id, form.customer, form.subscription, form.currency)
    customer_id = customer.id if customer else None

    def get_or_create(unit: UnitOfWork) -> tuple[Order, bool]:
        if (known := order_states.by_reference(unit, form.reference)) is None:
            return order_states.add(unit, form.reference, amount, customer_id, form.subscription, form.metadata), True
        terms = Money(known.amount_minor, known.currency), known.customer_id, known.subscription_id
        if terms != (amount, customer_id, form.subscription):
            raise Conflict(
                f"An earlier order ({known.id}) has this reference, "
                f"with another amount, currency, customer or subscription.{payment_states.how_to_correct(known)}",
                code="reference-in-use",
                order=known.id,
            )
        if form.metadata and not is_same(form.metadata, known.metadata):
            detail = f"An earlier order ({known.id}) has this reference, with other metadata."
            remedy = f"To replace that, use PATCH /v1/orders/{known.id}."
            raise Conflict(f"{detail} {remedy}", code="reference-in-use", order=known.id)
        return known, False

    order, is_new = await books.change(caller.actor, order_states.plan_for(form.reference), get_or_create)
    return OrderView.model_validate(order), is_new


async def change(books: Books, actor: Actor, id: str, form: OrderChange) -> OrderView:
    async def work(tx: Sql) -> Order:
        async with books.open(tx, actor, LoadPlan(ids={id})) as unit:
            order = unit.get(Order, id)
            if form.terms:
                await _correct_terms(tx, unit, order, form)
            if "metadata" in form.model_fields_set and not is_same(form.metadata, order.metadata):
                unit.audit(order, None, "changed", "Its metadata changed.")
                unit.change(order, metadata=form.metadata)
        return order

    return OrderView.model_validate(await books.db.atomically(work))


async def _correct_terms(tx: Sql, unit: UnitOfWork, order: Order, form: OrderChange) -> None:
    """Only of an order that nobody has paid toward, or is being asked to."""
    amount = Money(form.amount_minor or order.amount_minor, form.currency or order.currency)
    named = form.customer if "customer" in form.model_fields_set else order.customer_id
    customer = await customers.payer_for(tx, order.tenant_id, named, order.subscription_id, amount.currency)
    was, customer_id = Money(order.amount_minor, order.currency), customer.id if customer else None
    if (amount, customer_id) != (was, order.customer_id):
        await _require_correctable(tx, unit, order)
        note = f"{was} became {amount}." if amount != was else ""
        note += " Its customer changed." if customer_id != order.customer_id else ""
        unit.audit(order, None, "changed", note.strip())
        unit.change(order, amount_minor=amount.minor, currency=amount.currency, customer_id=customer_id)


async def _require_correctable(tx: Sql, unit: UnitOfWork, order: Order) -> None:
    name = f"Order {order.reference}"
    if not order.is_open:
        raise Conflict(
            f"{name} is {order.status}. Make another, with a new reference.", code="order-closed", order=order.id
        )
    if order.paid_minor:
        raise Conflict(f"{name} is partly paid. Cancel it, and make another with a new reference.", order=order.id)
    if payment := order_states.open_payment(unit, order):
        detail = f"Payment {payment.id} is still open on order {order.reference}. Cancel that payment first."
        raise Conflict(detail, code="payment-in-progress", payment=payment.id)
    standing = "SELECT id FROM bills WHERE tenant_id = $1 AND order_id = $2 AND status IN ('pending', 'sent')"
    if bill := await tx.fetchval(standing, order.tenant_id, order.id):
        raise Conflict(f"Bill {bill} asks for order {order.reference} as it is. Cancel that bill first.", bill=bill)


async def cancel(books: Books, actor: Actor, id: str) -> OrderView:
    def close(unit: UnitOfWork) -> Order:
        order = unit.get(Order, id)
        if order.status == "cancelled":
            return order
        if not order.is_open:
            raise Conflict(f"Order {order.id} is {order.status}, so it cannot be cancelled.")
        paid_in = [unit.get(Receipt, each) for each in order.receipts]
        if not allocation.holds_all_of(unit, paid_in, order):
            raise Conflict(f"Money that was paid toward order {order.reference} is being refunded. Wait for that.")
        unit.set_status(order, "cancelled")
        unit.emit("order.cancelled", order)
        if payment := order_states.open_payment(unit, order):
            payment_states.end_payment(unit, payment, "cancelled")
        for receipt in paid_in:
            allocation.release(unit, receipt, order)
        order_states.return_credit(unit, order)
        return order

    async def work(tx: Sql) -> Order:
        # Receipts are locked before their order. If a part payment slips in between, this starts again with no locks.
        seen = await get(tx, actor.tenant_id, id)
        return await books.change_in(tx, actor, LoadPlan(ids={id, *seen.receipts}), close)

    return OrderView.model_validate(await books.db.atomically(work))


async def get(db: Sql, tenant_id: str, id: str) -> OrderView:
    return OrderView.model_validate(await one(db, "order", "orders", tenant_id, id))


async def reference_of(db: Sql, tenant_id: str, id_or_reference: str) -> str:
    """For a request's `order`. A reference need not be in use yet, but an id must name an order."""
    if reference := await _reference_under_id(db, tenant_id, id_or_reference):
        return reference
    if prefix_of(id_or_reference) == "ord" and not await id_of(db, tenant_id, id_or_reference):
        raise NotFound("order", id_or_reference)
    return id_or_reference


async def _reference_under_id(db: Sql, tenant_id: str, id: str) -> str | None:
    query = "SELECT reference FROM orders WHERE tenant_id = $1 AND id = $2"
    return await db.fetchval(query, tenant_id, id) if prefix_of(id) == "ord" else None


async def id_of(db: Sql, tenant_id: str, id_or_reference: str) -> str | None:
    id: str | None = await db.fetchval(
        "SELECT id FROM orders WHERE tenant_id = $1 AND (id = $2 OR reference = $2) ORDER BY id = $2 DESC",
        *(tenant_id, id_or_reference),
    )
    return id


async def find(
    db: Sql, tenant_id: str, paging: Paging, reference: str | None, status: OrderStatus | None
) -> Page[OrderView]:
    where = {"reference = ?": reference, "status = ?": status}
    return await page(db, OrderView.model_validate, "orders", tenant_id, paging, where, order="id = ?")
