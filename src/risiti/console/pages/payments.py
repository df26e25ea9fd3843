from starlette.responses import Response

from risiti.books.model import OrderStatus, PaymentStatus
from risiti.books.views import PaymentView
from risiti.common.money import Money
from risiti.console import confirming, dates, timeline
from risiti.console.confirming import Question
from risiti.console.inputs import Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.customers import customers
from risiti.features.orders import orders
from risiti.features.payments import payments, poll
from risiti.features.reports import journal, lists, sums
from risiti.infra.db import Paging

router = Router()

_ORDER = ModelForm(
    orders.NewOrder,
    Input("reference", "Reference", "An invoice number, say. A payer can type it as the account."),
    AMOUNT_AND_CURRENCY,
    Input("customer", "Customer's account number"),
)


@router.page("/console/payments", "viewer")
async def every_payment(request: ConsoleRequest) -> Response:
    paging, status = dates.paging(request), request.choice("status", PaymentStatus)
    page = await payments.find(request.db, request.tenant.id, paging, None, status)
    totals = await sums.by_status(request.db, request.tenant.id, paging, "payment", status)
    return request.render("payments.html", page=page, sums=totals, names=await request.names(rows=page.data))


@router.page("/console/payments/{id}", "viewer")
async def one_payment(request: ConsoleRequest, id: str) -> Response:
    payment = PaymentView.model_validate(await payments.get(request.db, request.tenant.id, id))
    return request.render(
        "payment.html",
        payment=payment,
        receipts=(await journal.receipts(request.db, request.tenant.id, Paging(), payment=id)).data,
        story=await timeline.story_of(request.db, request.tenant.id, id, request.now),
        names=await request.names(rows=[payment]),
    )


@router.action("/console/payments/{id}/refresh", "clerk")
async def ask_the_provider(request: ConsoleRequest, id: str) -> Response:
    payment = await payments.get(request.db, request.tenant.id, id)
    connection = await request.engine.connections.get(request.tenant, payment.connection_id)
    after = await poll.refresh(request.engine, connection, payment)
    return request.done("There is no news of it." if after.status == payment.status else "The provider has answered.")


@router.action("/console/payments/{id}/cancel", "clerk")
async def cancel_payment(request: ConsoleRequest, id: str) -> Response:
    payment = await payments.get(request.db, request.tenant.id, id)
    said = "A prompt or a link that the payer has already may still work. If they pay, that money is booked."
    question = Question(f"Cancel the request for {payment.amount}?", "Yes, cancel it", [said], is_harmful=True)
    await confirming.ask(request, question, lambda engine: payments.cancel(engine.books, request.caller.actor, id))
    await payments.cancel(request.engine.books, request.caller.actor, id)
    return request.done("The request is cancelled. If the payer pays all the same, that money is booked.")


@router.page("/console/orders", "viewer")
async def every_order(request: ConsoleRequest) -> Response:
    paging, status = dates.paging(request), request.choice("status", OrderStatus)
    page = await orders.find(request.db, request.tenant.id, paging, None, status)
    totals = await sums.by_status(request.db, request.tenant.id, paging, "order", status)
    return request.render("orders.html", page=page, sums=totals, names=await request.names(rows=page.data))


@router.page("/console/orders/new", "clerk")
async def order_form(request: ConsoleRequest) -> Response:
    return request.render("order_new.html", form=_ORDER, currency=await request.usual_currency())


@router.action("/console/orders/new", "clerk")
async def create_order(request: ConsoleRequest) -> Response:
    order, is_new = await orders.create(request.engine.books, request.caller, _ORDER.parse(request))
    return request.done("The order is made." if is_new else "That order exists already.", f"/console/orders/{order.id}")


@router.page("/console/orders/{id}", "viewer")
async def one_order(request: ConsoleRequest, id: str) -> Response:
    db, tenant_id = request.db, request.tenant.id
    order = await orders.get(db, tenant_id, id)
    receipts = (await lists.receipts(db, tenant_id, Paging(order_id=id))).data
    attempts = (await payments.find(db, tenant_id, Paging(order_id=id), None, None)).data
    names = await request.names(rows=[order, *receipts, *attempts])
    credit_minor = await customers.credit_minor(db, tenant_id, order.customer, order.currency) if order.customer else 0
    covers = credit_minor >= order.amount_minor - order.paid_minor
    return request.render(
        "order.html", order=order, receipts=receipts, payments=attempts, names=names, credit_covers=covers
    )


@router.action("/console/orders/{id}/cancel", "clerk")
async def cancel_order(request: ConsoleRequest, id: str) -> Response:
    order = await orders.get(request.db, request.tenant.id, id)
    owed = Money(order.amount_minor - order.paid_minor, order.currency)
    said = f"{owed} is no longer owed, and any open payment request for it is cancelled.", "It cannot be opened again."
    question = Question(f"Cancel order {order.reference}?", "Yes, cancel it", said, is_harmful=True)
    await confirming.make(request, question, lambda engine: orders.cancel(engine.books, request.caller.actor, id))
    return request.done("The order is cancelled.")
