"""Giving a customer a bank account to pay into, and closing it."""

from starlette.responses import Response

from risiti.console import confirming
from risiti.console.inputs import Input
from risiti.console.model_form import Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.customers import customers
from risiti.features.virtual_accounts import accounts, closing, opening
from risiti.features.virtual_accounts.opening import NewVirtualAccount
from risiti.infra.db import Paging
from risiti.rails.registry import RAILS
from risiti.rails.virtual_accounts import OpensAccounts

router = Router()

_PATH = "/console/customers/{id}/bank-account"
_NEVER_KEPT = {"autocomplete": "off", "inputmode": "numeric"}


async def ways(request: ConsoleRequest) -> dict[str, str]:
    """The names of the connections that can open one, by id."""
    found = (await request.engine.connections.find(request.tenant, Paging(500))).data
    return {each.id: each.name for each in found if each.enabled and issubclass(RAILS[each.provider], OpensAccounts)}


async def _form(request: ConsoleRequest) -> ModelForm[NewVirtualAccount]:
    return ModelForm(
        NewVirtualAccount,
        Input("connection", "Through", options=await ways(request)),
        Input("email", "Email", "The provider needs one for each customer.", "email", required=True),
        Input("bvn", "BVN", "Flutterwave and Monnify need this or the NIN. Neither is kept here.", html=_NEVER_KEPT),
        Input("nin", "NIN", html=_NEVER_KEPT),
        Folded(
            Input("bank", "Preferred bank", "As the provider writes it: wema-bank at Paystack, or 50515 at Monnify."),
            Input("bvn_account", "Their own account number", "If Paystack must check the BVN.", html=_NEVER_KEPT),
            Input("bvn_bank_code", "Their own bank's code", "Such as 058."),
        ),
    )


@router.page(_PATH, "clerk")
async def account_form(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    initial = {"email": customer.email, "connection": request.query.get("connection")}
    return request.render("virtual_account_new.html", customer=customer, form=await _form(request), initial=initial)


@router.action(_PATH, "clerk")
async def open_account(request: ConsoleRequest, id: str) -> Response:
    customer = await customers.get(request.db, request.tenant.id, id)
    form = (await _form(request)).parse(request, customer=id)
    account, _ = await opening.open_account(request.engine, request.caller, form)
    said = f"{customer.name} can pay into {account.account_number} at {account.bank_name}."
    return request.done(said, f"/console/customers/{id}")


@router.action("/console/bank-accounts/{id}/close", "owner")
async def close_account(request: ConsoleRequest, id: str) -> Response:
    account = await accounts.get(request.db, request.tenant.id, id)
    customer = await customers.get(request.db, request.tenant.id, account.customer)
    question = confirming.Question(
        f"Close the bank account of {customer.name}?",
        "Yes, close it",
        ("This cannot be undone, and the number may go to someone else. Tell the customer to stop paying into it.",),
        [("Bank", account.bank_name), ("Account number", account.account_number)],
        is_harmful=True,
    )
    await confirming.ask(request, question)
    account = await closing.close(request.engine, request.caller, id)
    said = "The account is closed." if account.status == "closed" else "The provider will be asked until it is closed."
    return request.done(said, f"/console/customers/{customer.id}")
