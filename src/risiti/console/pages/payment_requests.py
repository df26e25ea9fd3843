"""Asking a customer to pay."""

from starlette.responses import Response

from risiti.books.views import CustomerView
from risiti.console.inputs import Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.customers import customers
from risiti.features.payments.start import NewPayment, start_payment
from risiti.features.subscriptions import subscriptions
from risiti.infra.db import Paging
from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS

router = Router()

_PATH = "/console/customers/{id}/request"


async def _form(request: ConsoleRequest, customer: CustomerView) -> ModelForm[NewPayment]:
    connections = (await request.engine.connections.find(request.tenant, Paging(500))).data
    ways = {each.id: each.name for each in connections if each.enabled and issubclass(RAILS[each.provider], Collects)}
    theirs = (await subscriptions.find(request.db, request.tenant.id, Paging(customer_id=customer.id))).data
    names = await request.names(*(each.plan for each in theirs))
    lines = {each.id: " · ".join(filter(None, (names[each.plan], each.login))) for each in theirs if each.enabled}
    line = Input("subscription", "For", "The money buys time on this line only.", options={"": "Any line"} | lines)
    return ModelForm(
        NewPayment,
        *([line] if len(lines) > 1 else []),
        AMOUNT_AND_CURRENCY,
        Input("connection", "Through", options=ways, required=True),
        Input("phone", "Phone", "For a request on their phone.", "tel"),
        Input("email", "Email", "For a provider's checkout page.", "email"),
        Input("description", "What it is for", "The provider may show this to them."),
    )


@router.page(_PATH, "clerk")
async def request_form(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    initial = {"phone": customer.phone, "email": customer.email, "currency": await request.usual_currency()}
    form = await _form(request, customer)
    return request.render("payment_new.html", customer=customer, form=form, initial=initial)


@router.action(_PATH, "clerk")
async def request_payment(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    form = (await _form(request, customer)).parse(request, customer=id)
    payment, _ = await start_payment(request.engine, request.caller, form, request.keyed)
    return request.done(to=f"/console/payments/{payment.id}")
