"""The payer's pages, and the tenant's settings for them."""

from starlette.datastructures import URL
from starlette.responses import Response

from risiti.common.errors import Conflict
from risiti.common.fields import parse
from risiti.console import forms, rendering
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.payments import pay_page
from risiti.features.payments.pay_page import PayPageChange, Request
from risiti.infra.db import Paging
from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS

router = Router()

_SETTINGS = "/console/setup/pay-page"


@router.page("/pay/{token}", "public")
async def form(request: ConsoleRequest, token: str) -> Response:
    counter = await pay_page.counter(request.engine, token)
    ways = await pay_page.ways(request.engine, counter)
    way = next((each for each in ways if each.id == request.query.get("by")), ways[0] if ways else None)
    response = request.render("pay/form.html", counter=counter, ways=ways, way=way)
    if way and way.style == "checkout":  # Its answer is a redirect to the provider, or in a test to a simulator.
        hosts = "https:" if counter.tenant.live else "https: http:"
        response.headers["Content-Security-Policy"] = rendering.policy(f"'self' {hosts}")
    return response


@router.action("/pay/{token}", "public")
async def pay(request: ConsoleRequest, token: str) -> Response:
    counter = await pay_page.counter(request.engine, token)
    if counter.is_open and request.text("currency") not in ("", counter.currency):
        raise Conflict(f"This page now takes {counter.currency}. Please check the amount, and send it again.")
    typed = request.text("amount") if counter.currency else ""
    form = request.parse(Request, amount_minor=forms.minor_units(typed, counter.currency) if typed else None)
    payment = await pay_page.pay(request.engine, counter, request.keyed, form, request.address)
    return request.done(to=(payment.is_open and payment.checkout_url) or URL(str(payment.return_url)).path)


@router.page("/pay/{token}/{secret}", "public")
async def result(request: ConsoleRequest, token: str, secret: str) -> Response:
    counter = await pay_page.counter(request.engine, token)
    return request.render(
        "pay/result.html", counter=counter, outcome=await pay_page.outcome(request.db, counter, secret)
    )


async def _settings(request: ConsoleRequest) -> ModelForm[PayPageChange]:
    connections = (await request.engine.connections.find(request.tenant, Paging(500))).data
    ways = {each.id: each.name for each in reversed(connections) if issubclass(RAILS[each.provider], Collects)}
    says = {
        "enabled": ("Take payments on the pay page", "While this is off, orders' links do not work either."),
        "by_account": ("Anyone may pay to an account number", "Without this, only orders' links work."),
        "connections": ("Ways to pay", ""),
        "currency": ("Currency", "For payments to an account. An order has its own."),
    }
    return ModelForm(PayPageChange, says, {"connections": ways})


@router.page(_SETTINGS, "owner")
async def settings(request: ConsoleRequest) -> Response:
    stored = (await pay_page.get(request.engine, request.tenant)).model_dump()
    return request.render("setup/pay_page.html", form=await _settings(request), stored=stored)


@router.action(_SETTINGS, "owner")
async def change_settings(request: ConsoleRequest) -> Response:
    values = (await _settings(request)).values(request, editing=True)
    await pay_page.change(request.engine, request.caller, parse(PayPageChange, values))
    return request.done("Saved.")


@router.action("/console/orders/{id}/link", "clerk")
async def order_link(request: ConsoleRequest, id: str) -> Response:
    link = await pay_page.link(request.engine, request.tenant, id)
    advice = "Send it to the payer. It shows the order's reference and what is owed, and nothing else."
    return request.render("setup/secret.html", title="A link to pay this order", secret=link.url, advice=advice)
