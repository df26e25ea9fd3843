from starlette.responses import Response

from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.access import passwords
from risiti.features.customers import customers
from risiti.features.messages import messages
from risiti.features.reports import lists
from risiti.features.subscriptions import plans, subscriptions
from risiti.infra.db import Paging

router = Router()

_RECENT_ROWS = 10


@router.page("/console/customers", "viewer")
async def every_customer(request: ConsoleRequest) -> Response:
    return request.render(
        "customers.html", page=await customers.find(request.db, request.tenant.id, request.paging, None)
    )


@router.page("/console/customers/new", "clerk")
async def customer_form(request: ConsoleRequest) -> Response:
    return request.render("customer_form.html", customer=None)


@router.action("/console/customers/new", "clerk")
async def create_customer(request: ConsoleRequest) -> Response:
    customer = await customers.create(request.engine.books, request.caller, request.parse(customers.NewCustomer))
    return request.done(f"{customer.name} is added.", f"/console/customers/{customer.id}")


@router.page("/console/customers/{id}", "viewer")
async def one_customer(request: ConsoleRequest, id: str) -> Response:
    db, tenant_id = request.db, request.tenant.id
    customer = await customers.get(db, tenant_id, id)
    recent = Paging(_RECENT_ROWS, customer_id=id)
    receipts = await lists.receipts(db, tenant_id, recent)
    return request.render(
        "customer.html",
        customer=customer,
        receipts=receipts,
        subscriptions=(await subscriptions.find(db, tenant_id, Paging(customer_id=id))).data,
        plans={each.id: each for each in (await plans.find(db, tenant_id, Paging(500))).data},
        messages=(await messages.find(db, tenant_id, recent, None, None, None)).data,
        names=await request.names(rows=receipts.data),
    )


@router.page("/console/customers/{id}/edit", "clerk")
async def edit_form(request: ConsoleRequest, id: str) -> Response:
    return request.render("customer_form.html", customer=await customers.get(request.db, request.tenant.id, id))


@router.action("/console/customers/{id}/edit", "clerk")
async def change_customer(request: ConsoleRequest, id: str) -> Response:
    contacts = {name: request.text(name) or None for name in ("phone", "email")}
    form = request.parse(customers.CustomerChange, **contacts, enabled=bool(request.text("enabled")))
    await customers.change(request.engine.books, request.caller, id, form)
    return request.done("Saved.", f"/console/customers/{id}")


@router.action("/console/customers/{id}/subscribe", "clerk")
async def subscribe(request: ConsoleRequest, id: str) -> Response:
    await customers.get(request.db, request.tenant.id, id)
    form = request.parse(subscriptions.NewSubscription, customer=id, paid_until=request.moment("paid_until"))
    await subscriptions.create(request.engine, request.caller.actor, form)
    return request.done("The subscription is added.")


@router.action("/console/subscriptions/{id}/extend", "clerk")
async def extend(request: ConsoleRequest, id: str) -> Response:
    await subscriptions.get(request.db, request.tenant.id, id)
    await subscriptions.extend(
        request.engine, request.caller.actor, id, request.parse(subscriptions.Extension), request.keyed
    )
    return request.done("The time is added.")


@router.action("/console/subscriptions/{id}/change", "clerk")
async def change_subscription(request: ConsoleRequest, id: str) -> Response:
    await subscriptions.change(
        request.engine, request.caller.actor, id, request.parse(subscriptions.SubscriptionChange)
    )
    return request.done("The subscription is changed.")


@router.action("/console/subscriptions/{id}/password", "clerk")
async def set_login_password(request: ConsoleRequest, id: str) -> Response:
    await subscriptions.get(request.db, request.tenant.id, id)
    done = await passwords.set_password(request.engine, request.caller, id, request.parse(passwords.NewPassword))
    return request.done(f"{done.login} has the new password.")
