"""Plans, and whether people are cut off when their time runs out."""

from typing import Any

from starlette.responses import Response

from risiti.console import confirming, questions
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.subscriptions import cutoffs, plans
from risiti.features.subscriptions.cutoffs import Confirmation, Pause
from risiti.features.subscriptions.model import Plan
from risiti.features.subscriptions.plans import NewPlan, PlanChange

router = Router()

_PATH = "/console/setup/plans"
_PERIODS = ("P1M", "P3M", "P6M", "P1Y", "P30D", "P14D", "P7D", "P3D", "P1D", "PT12H", "PT3H", "PT1H")
_SPANS = ("P7D", "P3D", "P1D", "PT3H", "PT1H")
_UNITS = {"PY": "year", "PM": "month", "PW": "week", "PD": "day", "PTH": "hour", "PTM": "minute"}
_CONFIRM_CUTOFFS = ModelForm(Confirmation, Input("at_most", kind="hidden"))


def in_words(duration: str) -> str:
    count = duration.strip("PTYMWDH")
    return f"{count} {_UNITS[duration.replace(count, '')]}{'' if count == '1' else 's'}"


def _form(plan: Plan | None = None) -> ModelForm[NewPlan]:
    """The API allows any duration, so a plan's own are always among the choices."""
    own = [plan.grace, *plan.reminders] if plan else []
    spans = {each: in_words(each) for each in (*_SPANS, *own) if each}
    periods = {each: in_words(each) for each in _PERIODS}
    fixed_once_made = Input("currency", "Currency", "Such as KES."), Input("period", "It lasts", options=periods)
    return ModelForm(
        NewPlan,
        Input("name"),
        Input("amount_minor", "Price"),
        *(() if plan else fixed_once_made),
        Input("grace", options=spans),
        Input("reminders", options=spans),
        Input("download_kbps", "Download speed in kbit/s", "10 Mbit/s is 10,000."),
        Input("upload_kbps", "Upload speed in kbit/s"),
        Input("burst", "Burst", "Rate, threshold and time, as MikroTik writes them: 8M/16M 4M/8M 8/8."),
        Input("ppp_profile", "PPP profile", "Only for MikroTik routers without RADIUS. Its name on the router."),
        currency=plan.currency if plan else None,
    )


def _form_page(request: ConsoleRequest, plan: Plan | None, **more: Any) -> Response:
    stored = plan and plan.model_dump()
    return request.render("setup/form.html", back=(_PATH, "Plans"), form=_form(plan), stored=stored, **more)


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    return request.render(
        "setup/plans.html",
        page=await plans.find(request.db, request.tenant.id, request.paging),
        cutoffs=await cutoffs.get(request.db, request.tenant.id, request.now),
        in_words=in_words,
    )


@router.page(f"{_PATH}/new", "owner")
async def new(request: ConsoleRequest) -> Response:
    return _form_page(request, None, title="New plan")


@router.action(f"{_PATH}/new", "owner")
async def create(request: ConsoleRequest) -> Response:
    await plans.create(request.db, request.caller.actor, _form().parse(request), request.now)
    return request.done("The plan is saved.", _PATH)


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    plan = await plans.get(request.db, request.tenant.id, id)
    lead = f"In {plan.currency}, for {in_words(plan.period)}. A new price is for periods bought from now on."
    return _form_page(request, plan, title=plan.name, lead=lead)


@router.action(_PATH + "/{id}", "owner")
async def change(request: ConsoleRequest, id: str) -> Response:
    plan = await plans.get(request.db, request.tenant.id, id)
    change = _form(plan).parse_edit(request, PlanChange, plan.model_dump())
    await plans.change(request.db, request.caller.actor, id, change, request.now)
    return request.done("The plan is saved.", _PATH)


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    if not request.text("enabled"):
        await confirming.ask(request, await questions.disable_plan(request, id))
    await plans.change(
        request.db, request.caller.actor, id, PlanChange(enabled=bool(request.text("enabled"))), request.now
    )
    return request.done("Saved.")


@router.action("/console/setup/cutoffs/confirm", "owner")
async def confirm_cutoffs(request: ConsoleRequest) -> Response:
    """The form sends the number that the owner saw, so that no more people are cut off than they agreed to."""
    form = _CONFIRM_CUTOFFS.parse(request)
    await confirming.ask(request, questions.start_cutoffs(form.at_most or 0))
    await cutoffs.confirm(request.db, request.caller.actor, form, request.now)
    return request.done("Cut-offs are on.")


@router.action("/console/setup/cutoffs/pause", "owner")
async def pause_cutoffs(request: ConsoleRequest) -> Response:
    await confirming.ask(request, questions.pause_cutoffs())
    await cutoffs.pause_now(request.db, request.caller.actor, Pause(), request.now)
    return request.done("Cut-offs are paused.")
