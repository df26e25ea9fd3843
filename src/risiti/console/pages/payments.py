from starlette.responses import Response

from risiti.books.model import OrderStatus, PaymentStatus
from risiti.books.views import PaymentView
from risiti.console import story
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.orders import orders
from risiti.features.payments import payments, poll
from risiti.features.reports import journal, lists
from risiti.infra.db import Paging

router = Router()


@router.page("/console/payments", "viewer")
async def every_payment(visit: Visit) -> Response:
    page = await payments.find(visit.db, visit.tenant.id, visit.paging, None, visit.choice("status", PaymentStatus))
    return visit.render("payments.html", page=page, names=await visit.names(rows=page.data))


@router.page("/console/payments/{id}", "viewer")
async def one_payment(visit: Visit, id: str) -> Response:
    payment = PaymentView.model_validate(await payments.get(visit.db, visit.tenant.id, id))
    return visit.render(
        "payment.html",
        payment=payment,
        receipts=(await journal.receipts(visit.db, visit.tenant.id, Paging(), payment=id)).data,
        lines=await story.tell(visit.db, visit.tenant.id, id),
        names=await visit.names(rows=[payment]),
    )


@router.action("/console/payments/{id}/refresh", "clerk")
async def ask_the_provider(visit: Visit, id: str) -> Response:
    payment = await payments.get(visit.db, visit.tenant.id, id)
    connection = await visit.engine.connections.get(visit.tenant, payment.connection_id)
    after = await poll.refresh(visit.engine, connection, payment)
    return visit.done("There is no news of it." if after.status == payment.status else "The provider has answered.")


@router.action("/console/payments/{id}/cancel", "clerk")
async def cancel_payment(visit: Visit, id: str) -> Response:
    await payments.cancel(visit.engine.books, visit.caller.actor, id)
    return visit.done("The request is cancelled. If the payer pays all the same, that money is booked.")


@router.page("/console/orders", "viewer")
async def every_order(visit: Visit) -> Response:
    page = await orders.find(visit.db, visit.tenant.id, visit.paging, None, visit.choice("status", OrderStatus))
    return visit.render("orders.html", page=page, names=await visit.names(rows=page.data))


@router.page("/console/orders/new", "clerk")
async def order_form(visit: Visit) -> Response:
    return visit.render("order_new.html", currency=await visit.usual_currency())


@router.action("/console/orders/new", "clerk")
async def create_order(visit: Visit) -> Response:
    order, is_new = await orders.create(visit.engine.books, visit.caller, visit.parse(orders.NewOrder))
    return visit.done("The order is made." if is_new else "That order exists already.", f"/console/orders/{order.id}")


@router.page("/console/orders/{id}", "viewer")
async def one_order(visit: Visit, id: str) -> Response:
    db, tenant_id = visit.db, visit.tenant.id
    order = await orders.get(db, tenant_id, id)
    receipts = (await lists.receipts(db, tenant_id, Paging(order_id=id))).data
    requests = (await payments.find(db, tenant_id, Paging(order_id=id), None, None)).data
    names = await visit.names(rows=[order, *receipts, *requests])
    return visit.render("order.html", order=order, receipts=receipts, payments=requests, names=names)


@router.action("/console/orders/{id}/cancel", "clerk")
async def cancel_order(visit: Visit, id: str) -> Response:
    await orders.cancel(visit.engine.books, visit.caller, id)
    return visit.done("The order is cancelled.")
