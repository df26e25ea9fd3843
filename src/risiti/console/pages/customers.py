from functools import partial

from starlette.responses import Response

from risiti.common.money import Money
from risiti.console import attention, confirming, questions, timeline
from risiti.console.corrections.subscriptions import plan_choices
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.pages import virtual_accounts
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.access import following, passwords
from risiti.features.access.mikrotik import routers
from risiti.features.customers import customers
from risiti.features.subscriptions import plans, subscriptions
from risiti.features.subscriptions.subscriptions import NewSubscription
from risiti.features.virtual_accounts import accounts
from risiti.infra.db import Paging

router = Router()

_DETAILS = (
    Input("name", required=True),
    Input(
        "account_number",
        "Account number",
        "What they type when they pay. Case, spaces and dashes do not matter.",
        required=True,
    ),
    Input("phone", kind="tel"),
    Input("email", kind="email"),
)
_NEW = ModelForm(customers.NewCustomer, *_DETAILS)
_EDIT = ModelForm(customers.CustomerChange, *_DETAILS, Input("enabled", "This account is in use"))


def _subscribe_form(plan_names: dict[str, str]) -> ModelForm[NewSubscription]:
    return ModelForm(
        NewSubscription,
        Input("plan", options=plan_names),
        Input("login", "Login on the router"),
        Input("paid_until", "Already paid until", html={"step": None}),
    )


@router.page("/console/customers", "viewer")
async def every_customer(request: ConsoleRequest) -> Response:
    page = await customers.find(request.db, request.tenant.id, request.paging, None)
    needs = await attention.needs_of_customers(request, [each.id for each in page.data])
    return request.render("customers.html", page=page, needs=needs)


@router.page("/console/customers/new", "clerk")
async def customer_form(request: ConsoleRequest) -> Response:
    return request.render("customer_form.html", customer=None, form=_NEW)


@router.action("/console/customers/new", "clerk")
async def create_customer(request: ConsoleRequest) -> Response:
    customer = await customers.create(request.engine.books, request.caller, _NEW.parse(request))
    return request.done(f"{customer.name} is added.", f"/console/customers/{customer.id}")


@router.page("/console/customers/{id}", "viewer")
async def one_customer(request: ConsoleRequest, id: str) -> Response:
    db, tenant_id = request.db, request.tenant.id
    customer = await customers.get(db, tenant_id, id)
    history, lines = await timeline.history_of(db, tenant_id, id, request.paging)
    theirs = (await subscriptions.find(db, tenant_id, Paging(customer_id=id))).data
    by_id = {each.id: each for each in (await plans.find(db, tenant_id, Paging(500))).data}
    offered = plan_choices(each for each in by_id.values() if each.enabled)
    bank_accounts = (await accounts.find(db, tenant_id, Paging(customer_id=id))).data
    return request.render(
        "customer.html",
        customer=customer,
        history=history,
        lines=lines,
        subscriptions=theirs,
        needs=await attention.needs_of_customers(request, [id]),
        is_network_run=bool(await following.kind_in_use(db, tenant_id)),
        plans=by_id,
        subscribe_form=_subscribe_form(offered),
        password_form=await _password_form(request),
        bank_accounts=bank_accounts,
        bank_names=await request.names(rows=bank_accounts),
        bank_ways=await virtual_accounts.ways(request),
    )


@router.page("/console/customers/{id}/edit", "clerk")
async def edit_form(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    return request.render("customer_form.html", customer=customer, form=_EDIT)


@router.action("/console/customers/{id}/edit", "clerk")
async def change_customer(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    form = _EDIT.parse_edit(request, customers.CustomerChange, customer.model_dump())
    if question := questions.change_customer(customer, form):
        await confirming.ask(request, question, lambda engine: customers.change(engine.books, request.caller, id, form))
    await customers.change(request.engine.books, request.caller, id, form)
    return request.done("Saved.", f"/console/customers/{id}")


@router.action("/console/customers/{id}/subscribe", "clerk")
async def subscribe(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    form = _subscribe_form({}).parse(request, customer=id)
    theirs = await subscriptions.find(request.db, request.tenant.id, Paging(customer_id=id), plan=form.plan)
    subscribe = partial(subscriptions.create, actor=request.caller.actor, form=form)
    if any(each.enabled for each in theirs.data):
        plan = await plans.get(request.db, request.tenant.id, form.plan)
        said = (
            f"{customer.name} has a subscription to {plan.name} already. A second one is another line, "
            f"which costs {Money(plan.amount_minor, plan.currency)} more each period.",
            "To renew the one that they have, record their payment or give it time instead.",
        )
        question = confirming.Question(f"Add a second subscription to {plan.name}?", "Yes, add it", said)
        await confirming.make(request, question, subscribe)
    else:
        await subscribe(request.engine)
    return request.done("The subscription is added.")


async def _password_form(request: ConsoleRequest) -> ModelForm[passwords.NewPassword]:
    names = {row["id"]: row["name"] for row in await routers.in_use(request.db, request.tenant.id)}
    where = [Input("router", "Router", "Only for a login that no router has yet.", options=names)] * (len(names) > 1)
    return ModelForm(passwords.NewPassword, Input("password", "New password"), *where)


@router.action("/console/subscriptions/{id}/password", "clerk")
async def set_login_password(request: ConsoleRequest, id: str) -> Response:
    await subscriptions.get(request.db, request.tenant.id, id)
    form = (await _password_form(request)).parse(request)
    done = await passwords.set_password(request.engine, request.caller, id, form)
    return request.done(f"{done.login} has the new password.")
