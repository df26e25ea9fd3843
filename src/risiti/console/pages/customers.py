from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.access import passwords
from risiti.features.customers import customers
from risiti.features.messages import messages
from risiti.features.reports import lists
from risiti.features.subscriptions import plans, subscriptions
from risiti.infra.db import Paging

router = Router()

_RECENT_ROWS = 10


@router.page("/console/customers", "viewer")
async def every_customer(visit: Visit) -> Response:
    return visit.render("customers.html", page=await customers.find(visit.db, visit.tenant.id, visit.paging, None))


@router.page("/console/customers/new", "clerk")
async def customer_form(visit: Visit) -> Response:
    return visit.render("customer_form.html", customer=None)


@router.action("/console/customers/new", "clerk")
async def create_customer(visit: Visit) -> Response:
    customer = await customers.create(visit.engine.books, visit.caller, visit.parse(customers.NewCustomer))
    return visit.done(f"{customer.name} is added.", f"/console/customers/{customer.id}")


@router.page("/console/customers/{id}", "viewer")
async def one_customer(visit: Visit, id: str) -> Response:
    db, tenant_id = visit.db, visit.tenant.id
    customer = await customers.get(db, tenant_id, id)
    recent = Paging(_RECENT_ROWS, customer_id=id)
    receipts = await lists.receipts(db, tenant_id, recent)
    return visit.render(
        "customer.html",
        customer=customer,
        receipts=receipts,
        subscriptions=(await subscriptions.find(db, tenant_id, Paging(customer_id=id))).data,
        plans={each.id: each for each in (await plans.find(db, tenant_id, Paging(500))).data},
        messages=(await messages.find(db, tenant_id, recent, None, None, None)).data,
        names=await visit.names(rows=receipts.data),
    )


@router.page("/console/customers/{id}/edit", "clerk")
async def edit_form(visit: Visit, id: str) -> Response:
    return visit.render("customer_form.html", customer=await customers.get(visit.db, visit.tenant.id, id))


@router.action("/console/customers/{id}/edit", "clerk")
async def change_customer(visit: Visit, id: str) -> Response:
    contacts = {name: visit.text(name) or None for name in ("phone", "email")}
    form = visit.parse(customers.CustomerChange, **contacts, enabled=bool(visit.text("enabled")))
    await customers.change(visit.engine.books, visit.caller, id, form)
    return visit.done("Saved.", f"/console/customers/{id}")


@router.action("/console/customers/{id}/subscribe", "clerk")
async def subscribe(visit: Visit, id: str) -> Response:
    await customers.get(visit.db, visit.tenant.id, id)
    form = visit.parse(subscriptions.NewSubscription, customer=id, paid_until=visit.moment("paid_until"))
    await subscriptions.create(visit.engine, visit.caller.actor, form)
    return visit.done("The subscription is added.")


@router.action("/console/subscriptions/{id}/extend", "clerk")
async def extend(visit: Visit, id: str) -> Response:
    await subscriptions.get(visit.db, visit.tenant.id, id)
    await subscriptions.extend(visit.engine, visit.caller.actor, id, visit.parse(subscriptions.Extension), visit.keyed)
    return visit.done("The time is added.")


@router.action("/console/subscriptions/{id}/change", "clerk")
async def change_subscription(visit: Visit, id: str) -> Response:
    await subscriptions.change(visit.engine, visit.caller.actor, id, visit.parse(subscriptions.SubscriptionChange))
    return visit.done("The subscription is changed.")


@router.action("/console/subscriptions/{id}/password", "clerk")
async def set_login_password(visit: Visit, id: str) -> Response:
    await subscriptions.get(visit.db, visit.tenant.id, id)
    done = await passwords.set_password(visit.engine, visit.caller, id, visit.parse(passwords.NewPassword))
    return visit.done(f"{done.login} has the new password.")
