"""A subscription's order that was billed, and then paid only by mistake, is billed again once it is open again."""

from risiti.books.model import Order
from risiti.engine import Engine
from risiti.features.bills import bills, renewal_orders
from risiti.features.bills.bills import NewBill
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql

# Not if a person cancelled the bill, nor while time that was bought since the bill still stands.
_LAST_BILL = """
    SELECT bill.*, EXISTS (
               SELECT FROM bill_acknowledgements AS seen
               JOIN receipts ON (receipts.tenant_id, receipts.id) = ($1, seen.receipt_id)
               WHERE (seen.tenant_id, seen.bill_id) = ($1, bill.id) AND receipts.order_id IS DISTINCT FROM orders.id
           ) AS has_lost_a_payment
    FROM orders, LATERAL (
        SELECT * FROM bills WHERE tenant_id = $1 AND order_id = orders.id ORDER BY id DESC LIMIT 1) AS bill
    WHERE (orders.tenant_id, orders.subscription_id, orders.customer_id) = ($1, $2, $3)
      AND orders.status IN ('pending', 'processing') AND bill.order_round < times_reopened AND bill.status <> 'failed'
      AND NOT EXISTS (SELECT FROM audit WHERE tenant_id = $1 AND subject_id = bill.id
                      AND after = 'cancelled' AND actor <> 'engine')
      AND NOT EXISTS (SELECT FROM periods WHERE tenant_id = $1 AND subscription_id = $2
                      AND returned_minor IS NULL AND created_at > bill.created_at)
    ORDER BY bill.id DESC LIMIT 1"""


async def bill_again(engine: Engine, actor: Actor, subscription_id: str, customer_id: str) -> str | None:
    """A note for the job's history, if a bill now stands for such an order. It is safe to repeat."""
    tenant_id = actor.tenant_id
    if (seen := await engine.db.fetchrow(_LAST_BILL, tenant_id, subscription_id, customer_id)) is None:
        return None
    if seen["has_lost_a_payment"] and seen["status"] == "sent":  # Bill Manager holds it as paid, and asks no more.
        await bills.move(engine, actor, seen, "cancelled")

    async def work(tx: Sql) -> str | None:
        async with engine.books.open(tx, actor, bills.plan_for(seen["order_reference"], customer_id)) as unit:
            old = await tx.fetchrow(_LAST_BILL, tenant_id, subscription_id, customer_id)
            renewal = await renewal_orders.renewal_of(tx, tenant_id, subscription_id)
            if old is None or old["id"] != seen["id"] or not renewal.wants_money:
                return None
            if renewal.order and renewal.order.id != old["order_id"]:
                return None
        if old["is_renewal_order"]:
            await renewal_orders.remember(tx, renewal, unit.get(Order, old["order_id"]))
        if old["status"] != "cancelled":
            await tx.execute(
                """UPDATE bills SET order_round = times_reopened FROM orders
                   WHERE (bills.tenant_id, bills.id) = ($1, $2) AND (orders.tenant_id, orders.id) = ($1, order_id)""",
                *(tenant_id, old["id"]),
            )
            return f"{old['id']} still stands."
        form = bills.completed(_form_of(old), renewal, old["order_reference"], unit.now)
        bill, _ = await bills.add(tx, actor, form, unit.now)
        return f"Made {bill.id}."

    return await engine.db.atomically(work)


def _form_of(bill: Row) -> NewBill:
    """Without its items and due date, since the sum may be less now and the day may have passed."""
    return NewBill(connection=bill["connection_id"], **{name: bill[name] for name in ("title", "name", "phone")})
