"""Paying an order from its customer's credit, such as the second of two orders that one transfer was for."""

from risiti.books.model import Order
from risiti.books.rules import order_credit
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.books.views import OrderView
from risiti.common.fields import Form, Note
from risiti.features.customers import customers
from risiti.infra.audit import Actor
from risiti.infra.db import Overtaken, Sql, one


class FromCredit(Form):
    reason: Note | None = None


async def pay_from_credit(books: Books, actor: Actor, id: str, form: FromCredit) -> OrderView:
    async def work(tx: Sql) -> Order:
        customer_id = (await one(tx, "order", "orders", actor.tenant_id, id))["customer_id"]
        plan = LoadPlan(ids={id}, locked_customers=set(filter(None, [customer_id])))
        async with books.open(tx, actor, plan) as unit:
            order = unit.get(Order, id)
            if order.customer_id != customer_id:
                raise Overtaken  # It was corrected meanwhile, so the wrong customer is locked.
            credit_minor = await customers.credit_minor(tx, actor.tenant_id, customer_id, order.currency)
            order_credit.pay(unit, order, credit_minor, form.reason)
        return order

    return OrderView.model_validate(await books.db.atomically(work))
