"""The payer's pages, and the tenant's settings for them."""

from starlette.datastructures import URL
from starlette.responses import Response

from risiti.common import phones
from risiti.console import rendering
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Conflict
from risiti.features.payments.pay_page import counters, outcomes, paying, settings
from risiti.features.payments.pay_page.counters import Counter, Way
from risiti.features.payments.pay_page.paying import PromptOpen, Request
from risiti.features.payments.pay_page.settings import PayPageChange
from risiti.infra.db import Paging
from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS

router = Router()

_SETTINGS = "/console/setup/pay-page"
_LAST_TRY = "last_try"  # A cookie, so that a result's address alone never gives the phone away.
_ACCOUNT = Input(
    "account",
    "Account number",
    required=True,
    html={"autocapitalize": "characters", "autocomplete": None, "maxlength": 100},
)
_EMAIL = Input("email", "Email", "For the provider's receipt.", "email", required=True, html={"autocomplete": "email"})


def _phone(way: Way | None = None) -> Input:
    label = f"{way.network.title} phone number" if way and way.network else "Phone number"
    hint = "The request to pay goes to this phone."
    if way and len(way.countries) > 1:
        hint += f" Start with {phones.how_to_begin(way.countries)}."
    return Input("phone", label, hint, "tel", required=True, html={"autocomplete": "tel"})


def _pay_form(counter: Counter, *contact: Input) -> ModelForm[Request]:
    """An order's link has its own account and amount."""
    amount = Input("amount_minor", f"Amount in {counter.currency}", required=True)
    to_account = (_ACCOUNT, amount) if counter.currency and not counter.order else ()
    unseen = Input("connection", kind="hidden"), Input("anyway", kind="hidden")
    return ModelForm(Request, *unseen, *to_account, *contact, currency=counter.currency)


@router.page("/pay/{token}", "public")
async def form(request: ConsoleRequest, token: str) -> Response:
    counter = await counters.at(request.engine, token)
    ways = await counters.ways(request.engine, counter)
    way = next((each for each in ways if each.id == request.query.get("by")), ways[0] if ways else None)
    asked = _pay_form(counter, _phone(way) if way and way.style == "prompt" else _EMAIL)
    last = await outcomes.unpaid(request.engine, counter, request.cookie(_LAST_TRY))
    warns = (last and last.prompt) or (request.refused and isinstance(request.refused.refusal, PromptOpen))
    response = request.render("pay/form.html", counter=counter, ways=ways, way=way, form=asked, last=last, warns=warns)
    if way and way.style == "checkout":  # Its answer is a redirect to the provider, or in a test to a simulator.
        hosts = "https:" if counter.tenant.live else "https: http:"
        response.headers["Content-Security-Policy"] = rendering.policy(f"'self' {hosts}")
    return response


@router.action("/pay/{token}", "public")
async def pay(request: ConsoleRequest, token: str) -> Response:
    counter = await counters.at(request.engine, token)
    if counter.is_open and request.text("currency") not in ("", counter.currency):
        raise Conflict(f"This page now takes {counter.currency}. Please check the amount, and send it again.")
    form = _pay_form(counter, _phone(), _EMAIL).parse(request)
    last = await outcomes.unpaid(request.engine, counter, request.cookie(_LAST_TRY))
    payment = await paying.pay(request.engine, counter, request.keyed, form, request.address, last)
    response = request.done(to=(payment.is_open and payment.checkout_url) or URL(str(payment.return_url)).path)
    request.set_cookie(response, _LAST_TRY, paying.result_secret(counter, request.keyed))
    return response


@router.page("/pay/{token}/{secret}", "public")
async def result(request: ConsoleRequest, token: str, secret: str) -> Response:
    counter = await counters.at(request.engine, token)
    return request.render(
        "pay/result.html", counter=counter, outcome=await outcomes.get(request.engine, counter, secret)
    )


async def _settings(request: ConsoleRequest, currency: str | None) -> ModelForm[PayPageChange]:
    connections = (await request.engine.connections.find(request.tenant, Paging(500))).data
    ways = {each.id: each.name for each in reversed(connections) if issubclass(RAILS[each.provider], Collects)}
    return ModelForm(
        PayPageChange,
        Input("enabled", "Take payments on the pay page", "While this is off, orders' links do not work either."),
        Input("by_account", "Anyone may pay to an account number", "Without this, only orders' links work."),
        Input("connections", "Ways to pay", options=ways),
        Input("currency", "Currency", "For payments to an account. An order has its own.", required=bool(currency)),
    )


@router.page(_SETTINGS, "owner")
async def show_settings(request: ConsoleRequest) -> Response:
    stored = (await settings.get(request.engine, request.tenant)).model_dump()
    return request.render("setup/pay_page.html", form=await _settings(request, stored["currency"]), stored=stored)


@router.action(_SETTINGS, "owner")
async def change_settings(request: ConsoleRequest) -> Response:
    stored = (await settings.get(request.engine, request.tenant)).model_dump()
    change = (await _settings(request, stored["currency"])).parse_edit(request, PayPageChange, stored)
    await settings.change(request.engine, request.caller, change)
    return request.done("Saved.")


@router.action("/console/orders/{id}/link", "clerk")
async def order_link(request: ConsoleRequest, id: str) -> Response:
    link = await settings.link(request.engine, request.tenant, id)
    advice = "Send it to the payer. It shows the order's reference and what is owed, and nothing else."
    return request.render("setup/secret.html", title="A link to pay this order", secret=link.url, advice=advice)
