"""A connection's trial: a form that plans it, and one page that walks through its steps."""

from dataclasses import replace

from pydantic import field_validator
from starlette.responses import Response

from risiti.common.fields import parse
from risiti.console import confirming, destinations
from risiti.console.confirming import Question
from risiti.console.inputs import Input
from risiti.console.model_form import Folded, Group, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Invalid
from risiti.features.payouts.destinations import Where
from risiti.features.trials import planning, reporting, trials
from risiti.features.trials.model import MONEY_OUT, MOST_ATTEMPTS, STEPS
from risiti.features.trials.planning import NewTrial
from risiti.rails.destination import NAMING, Kind
from risiti.rails.exchanges import StepName
from risiti.rails.sending import Sends
from risiti.tenants.connection import Connection

router = Router()

_NEW, _PATH = "/console/setup/connections/{id}/trial", "/console/setup/trials/{id}"
_PAYER = {
    "phone": Input("phone", "Your own phone", "It gets the prompts.", "tel", required=True),
    "email": Input("email", "Your own email", "The checkout asks for one.", "email", required=True),
}
_SUM = Group(
    "pair",
    Input("amount_minor", "Amount", "Leave it empty for the smallest usual payment."),
    Input("currency", "Currency", html={"maxlength": 3, "autocapitalize": "characters"}, required=True),
)
_PAYEES: dict[Kind, str] = {"phone": "a phone", "till": "a till", "paybill": "a paybill", "bank": "a bank account"}


class _TypedTrial(NewTrial):
    @field_validator("payout", mode="before")
    @classmethod
    def _blank_is_none(cls, typed: object) -> object:
        return typed or None


def _form(connection: Connection) -> ModelForm[_TypedTrial]:
    rail, payer = connection.rail, planning.PAYER[planning.way_of(connection)]
    layout: list[Input | Group] = [_PAYER[payer], _SUM] if payer else [_SUM]
    if payer == "phone" and len(rail.brands()) > 1:
        layout.append(Input("network", "Network", "Only if the phone has changed networks."))
    if isinstance(rail, Sends):
        layout.append(Input("refund", "Also refund the payment", "It goes back to whoever paid it."))
        amount = Input("payout_amount_minor", "Amount of the payout", "Leave it empty for the smallest usual one.")
        layout.append(Folded(*_destination(rail), amount, title="Also send a payout: fill in one account of your own"))
    return ModelForm(_TypedTrial, *layout, nested={"payout": Where})


def _destination(rail: Sends) -> list[Input]:
    kinds = [kind for kind in NAMING if kind in ({each.kind for each in rail.corridors} or rail.kinds)]
    hints = {"name": "The account holder's name.", "network": "Only with a phone, if its number does not show it."}
    for name in destinations.INPUTS:
        always = [_PAYEES[kind] for kind in kinds if name in NAMING[kind]]
        somewhere = dict.fromkeys(_PAYEES[each.kind] for each in rail.corridors if name in each.needs)
        if always:
            hints[name] = f"Needed to pay {' or '.join(always)}. Otherwise leave it empty."
        elif somewhere:
            hints[name] = f"Needed to pay {' or '.join(somewhere)} in some countries. You are told if it is missing."
    inputs = [
        replace(each, path=f"payout.{name}", hint=hints[name])
        for name, each in destinations.INPUTS.items()
        if name in hints
    ]
    country = Input("payout.country", "Country", "Its two letters, only where several use the currency.")
    return [*inputs, country] if rail.corridors else inputs


@router.page(_NEW, "owner")
async def new(request: ConsoleRequest, id: str) -> Response:
    connection = await request.engine.connections.get(request.tenant, id)
    return request.render(
        "setup/trial_new.html",
        connection=connection,
        form=_form(connection),
        initial={"currency": planning.usual_currency(connection)},
    )


@router.action(_NEW, "owner")
async def start(request: ConsoleRequest, id: str) -> Response:
    form = _form(await request.engine.connections.get(request.tenant, id)).parse(request, connection=id)
    return request.done(to=_PATH.format(id=(await trials.start(request.engine, request.caller, form)).id))


@router.page(_PATH, "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    view = await trials.get(request.engine, request.tenant.id, id)
    return request.render(
        "setup/trial.html",
        trial=view,
        name=(await request.engine.connections.view(request.tenant, view.connection)).name,
        sections=reporting.sections(view),
        money_out=MONEY_OUT,
        most=MOST_ATTEMPTS,
    )


@router.page(_PATH + "/export", "owner")
async def download(request: ConsoleRequest, id: str) -> Response:
    file = await trials.file_of(request.engine, request.tenant.id, id)
    name = (await trials.get(request.engine, request.tenant.id, id)).file_name()
    return Response(file, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, "application/json")


@router.action(_PATH + "/run", "owner")
async def run(request: ConsoleRequest, id: str) -> Response:
    return await _run(request, id, tuple(each for each in STEPS if each not in MONEY_OUT))


@router.action(_PATH + "/send", "owner")
async def send(request: ConsoleRequest, id: str) -> Response:
    """It has a path of its own, since only sending money needs a code from the authenticator app."""
    return await _run(request, id, MONEY_OUT)


async def _run(request: ConsoleRequest, id: str, allowed: tuple[StepName, ...]) -> Response:
    view = await trials.get(request.engine, request.tenant.id, id)
    step = view.step(_named(request, allowed))
    form = parse(trials.StepRun, {"attempt": request.text("attempt"), "confirmed": True})
    if view.asks_before(step):
        await confirming.ask(request, Question(f"Go on with the {step.name}?", "Yes, go on", [step.intention]))
    await trials.run(request.engine, request.caller, id, step.name, form)
    return request.done(to=_PATH.format(id=id))


@router.action(_PATH + "/skip", "owner")
async def skip(request: ConsoleRequest, id: str) -> Response:
    view = await trials.get(request.engine, request.tenant.id, id)
    await trials.skip(request.engine, request.caller, view.id, _named(request, STEPS))
    return request.done(to=_PATH.format(id=id))


@router.action(_PATH + "/end", "owner")
async def end(request: ConsoleRequest, id: str) -> Response:
    if (await trials.get(request.engine, request.tenant.id, id)).next_step:
        said = "It cannot be taken up again, and will not pass.", "Money that is under way goes on, and is booked."
        await confirming.ask(request, Question("Stop the trial?", "Yes, stop it", said, is_harmful=True))
    await trials.end(request.engine, request.caller, id)
    return request.done(to=_PATH.format(id=id))


def _named(request: ConsoleRequest, allowed: tuple[StepName, ...]) -> StepName:
    for step in allowed:
        if step == request.text("step"):
            return step
    raise Invalid("step", "is not one that this button takes.")
