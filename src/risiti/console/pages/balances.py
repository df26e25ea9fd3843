"""Where is my money?"""

from dataclasses import replace
from typing import Literal

from starlette.responses import Response

from risiti.common.fields import AmountMinor, CurrencyCode, Form, Note
from risiti.common.money import Money
from risiti.console import confirming
from risiti.console.corrections.offers import REASON
from risiti.console.inputs import Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.balances import asking, entered, overview, standing
from risiti.features.balances.entered import AdjustmentKind, NewBalanceAdjustment, NewOpening, NewReading
from risiti.rails.registry import RAILS
from risiti.tenants.connections import ConnectionView

router = Router()

_PATH = "/console/balances"
_KINDS = {"fees": "Fees that it did not report", "bank": "A transfer to or from your bank", "other": "Something else"}
_WAYS = {"less": "Less than the books say", "more": "More than the books say"}
_PARTS = {"all": "All that it holds", "spendable": "Only what can be paid out now"}


class _Explanation(Form):
    """People choose a direction, where the API takes a sign."""

    direction: Literal["less", "more"]
    amount_minor: AmountMinor
    currency: CurrencyCode
    kind: AdjustmentKind
    reason: Note

    def signed(self) -> NewBalanceAdjustment:
        minor = self.amount_minor if self.direction == "more" else -self.amount_minor
        return NewBalanceAdjustment(amount_minor=minor, currency=self.currency, kind=self.kind, reason=self.reason)


_EXPLAIN = ModelForm(
    _Explanation,
    Input("direction", "It holds", options=_WAYS),
    AMOUNT_AND_CURRENCY,
    Input("kind", "Because of", options=_KINDS),
    REASON,
)


def _part(connection: ConnectionView) -> list[Input]:
    return [Input("part", "That is", options=_PARTS)] if RAILS[connection.provider].settles_payments else []


def _reading_form(connection: ConnectionView) -> ModelForm[NewReading]:
    return ModelForm(
        NewReading, AMOUNT_AND_CURRENCY, *_part(connection), Input("at", "When", "Leave it empty for now.")
    )


def _opening_form(connection: ConnectionView) -> ModelForm[NewOpening]:
    when = Input("at", "When", "Leave it empty to keep the present opening's time.")
    return ModelForm(NewOpening, AMOUNT_AND_CURRENCY, *_part(connection), when, REASON)


@router.page(_PATH, "viewer")
async def everywhere(request: ConsoleRequest) -> Response:
    return request.render("balances.html", overview=await overview.of_tenant(request.db, request.tenant.id))


@router.page(_PATH + "/{id}", "viewer")
async def show(request: ConsoleRequest, id: str) -> Response:
    connections, tenant = request.engine.connections, request.tenant
    connection, balance = await connections.view(tenant, id), await standing.view(request.db, tenant.id, id)
    differing = next((each for each in balance.readings if each.difference_minor), None)
    currency = differing.currency if differing else next((name for name, minor in balance.books.items() if minor), None)
    initial: dict[str, object] = {"currency": currency or await request.usual_currency()}
    explained = initial.copy()
    if differing:
        explained["amount"] = Money(abs(differing.difference_minor), differing.currency).major
        explained["direction"] = "more" if differing.difference_minor > 0 else "less"
    adjustments = await entered.adjustments(request.db, tenant.id, replace(request.paging, connection_id=id))
    actors = [each.actor for each in adjustments.data] + [each.typed_by for each in balance.readings]
    return request.render(
        "balance.html",
        connection=connection,
        balance=balance,
        can_ask=connection.enabled and not connection.secret_lost and asking.can_ask(await connections.get(tenant, id)),
        adjustments=adjustments,
        names=await request.names(*actors),
        passes_money_on=RAILS[connection.provider].passes_money_on,
        kinds=_KINDS,
        forms={"reading": _reading_form(connection), "opening": _opening_form(connection), "explain": _EXPLAIN},
        initial=initial,
        explained=explained,
    )


@router.action(_PATH + "/{id}/refresh", "clerk")
async def refresh(request: ConsoleRequest, id: str) -> Response:
    balance = await asking.on_demand(request.engine, request.caller, id)
    if any(each.at >= request.now for each in balance.readings):
        return request.done("The balance has been read.", f"{_PATH}/{id}")
    return request.done("The provider is being asked. Open this page again in a moment.", f"{_PATH}/{id}")


@router.action(_PATH + "/{id}/reading", "clerk")
async def enter(request: ConsoleRequest, id: str) -> Response:
    form = _reading_form(await request.engine.connections.view(request.tenant, id)).parse(request)
    actor, balance = request.caller.actor, await standing.view(request.db, request.tenant.id, id)
    if form.currency in balance.provider:
        await entered.enter_reading(request.engine, actor, id, form)
    else:
        question = confirming.Question(
            "Start from this figure?",
            "Start from it",
            ["It is the first reading, so the books take it as their opening figure. An owner can correct it later."],
            [("The provider holds", Money(form.amount_minor, form.currency))],
        )
        await confirming.make(request, question, lambda engine: entered.enter_reading(engine, actor, id, form))
    return request.done("The figure is entered.", f"{_PATH}/{id}")


@router.action(_PATH + "/{id}/opening", "owner")
async def set_opening(request: ConsoleRequest, id: str) -> Response:
    form = _opening_form(await request.engine.connections.view(request.tenant, id)).parse(request)
    facts = [("The provider held", Money(form.amount_minor, form.currency)), ("Reason", form.reason)]
    question = confirming.Question("Correct the opening figure", "Confirm", facts=facts)
    await confirming.make(request, question, lambda engine: entered.set_opening(engine, request.caller.actor, id, form))
    return request.done("The opening figure is corrected.", f"{_PATH}/{id}")


@router.action(_PATH + "/{id}/adjust", "owner")
async def adjust(request: ConsoleRequest, id: str) -> Response:
    await request.engine.connections.view(request.tenant, id)
    form, actor = _EXPLAIN.parse(request).signed(), request.caller.actor
    question = confirming.Question(
        "Book the difference",
        "Confirm",
        ["If the provider reports this money later, it is counted twice, and you must book the opposite."],
        [("Because of", _KINDS[form.kind]), ("Reason", form.reason)],
    )
    await confirming.make(request, question, lambda engine: entered.adjust(engine, actor, id, form, request.keyed))
    return request.done("It is booked.", f"{_PATH}/{id}")
