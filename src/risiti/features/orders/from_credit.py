"""Paying an order from its customer's credit, such as the second of two orders that one transfer was for."""

from risiti.books.model import Order
from risiti.books.rules import order_credit
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.books.views import OrderView
from risiti.common.fields import Form, Note
from risiti.features.customers import customers
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, one


class FromCredit(Form):
    reason: Note | None = None


async def pay_from_credit(books: Books, actor: Actor, id: str, form: FromCredit) -> OrderView:
    row = await one(books.db, "order", "orders", actor.tenant_id, id)  # Its customer and currency never change.
    plan = LoadPlan(ids={id}, locked_customers=set(filter(None, [row["customer_id"]])))

    async def work(tx: Sql) -> Order:
        async with books.open(tx, actor, plan) as unit:
            credit_minor = await customers.credit_minor(tx, actor.tenant_id, row["customer_id"], row["currency"])
            order = unit.get(Order, id)
            order_credit.pay(unit, order, credit_minor, form.reason)
        return order

    return OrderView.model_validate(await books.db.atomically(work))
