"""Orders: sums owed, under the merchant's reference."""

from pydantic import Field

from risiti.books.model import Order, OrderStatus
from risiti.books.rules import allocation, order_states, payment_states
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import OrderView
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Id, Metadata, Reference
from risiti.common.money import Money
from risiti.errors import Conflict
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


async def create(books: Books, caller: Caller, form: NewOrder) -> tuple[OrderView, bool]:
    """The order, and whether it is new: the same order under a known reference is that order."""
    amount = Money(form.amount_minor, form.currency)
    customer = await customers.payer_for(books.db, caller.tenant.id, form.customer, form.subscription, form.currency)
    customer_id = customer.id if customer else None

    def get_or_create(unit: UnitOfWork) -> tuple[Order, bool]:
        if (known := order_states.by_reference(unit, form.reference)) is None:
            return order_states.add(unit, form.reference, amount, customer_id, form.subscription, form.metadata), True
        terms = Money(known.amount_minor, known.currency), known.customer_id, known.subscription_id
        if terms != (amount, customer_id, form.subscription):
            raise Conflict(
                f"An earlier order ({known.id}) has this reference, "
                "with another amount, currency, customer or subscription.",
                code="reference-in-use",
                order=known.id,
            )
        return known, False

    order, is_new = await books.change(caller.actor, order_states.plan_for(form.reference), get_or_create)
    return OrderView.model_validate(order), is_new


async def cancel(books: Books, actor: Actor, id: str) -> OrderView:
    def close(unit: UnitOfWork) -> Order | None:
        order = unit.get(Order, id)
        if order.status == "cancelled":
            return order
        if not order.is_open:
            raise Conflict(f"Order {order.id} is {order.status}, so it cannot be cancelled.")
        paid_in = unit.receipts_on(order)
        if not allocation.holds_all_of(unit, paid_in, order):
            return None
        unit.set_status(order, "cancelled")
        unit.emit("order.cancelled", order)
        if payment := order_states.open_payment(unit, order):
            payment_states.end_payment(unit, payment, "cancelled")
        for receipt in paid_in:
            allocation.release(unit, receipt, order)
        order_states.return_credit(unit, order)
        return order

    # Receipts are locked before their order, so a part payment can slip in between. Then look again.
    for _ in range(5):
        if order := await books.change(actor, LoadPlan(ids={id}, whole_orders={id}), close):
            return OrderView.model_validate(order)
    raise Conflict(f"Money is moving on order {id}. Try again shortly.", retry_after=1)


async def get(db: Sql, tenant_id: str, id: str) -> OrderView:
    return OrderView.model_validate(await one(db, "order", "orders", tenant_id, id))


async def id_of(db: Sql, tenant_id: str, reference: str) -> str | None:
    id: str | None = await db.fetchval(
        "SELECT id FROM orders WHERE tenant_id = $1 AND reference = $2", tenant_id, reference
    )
    return id


async def find(
    db: Sql, tenant_id: str, paging: Paging, reference: str | None, status: OrderStatus | None
) -> Page[OrderView]:
    where = {"reference = ?": reference, "status = ?": status}
    return await page(db, OrderView.model_validate, "orders", tenant_id, paging, where, order="id = ?")
