"""The daily view of subscribers, and actions on a selection of them."""

from typing import Any, Literal
from zoneinfo import ZoneInfo

from starlette.responses import Response, StreamingResponse

from risiti.common.fields import parse
from risiti.console import confirming
from risiti.console.corrections.offers import REASON
from risiti.console.corrections.subscriptions import WHEN, plan_choices
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Refusal
from risiti.features.subscribers import bulk, selecting
from risiti.features.subscribers.actions import ChangePlan, ChangeTags, GiveDays, SendSms
from risiti.features.subscribers.bulk import LineStatus, NewBulkAction
from risiti.features.subscribers.selecting import Counts, Filters, Selection, State
from risiti.features.subscriptions import plans, quiet
from risiti.infra.db import Paging
from risiti.infra.spreadsheets.writing import Format

router = Router()

_PATH = "/console/subscribers"
_STATES: dict[State, tuple[str, str]] = {
    "active": ("Active", "good"),
    "ending": ("Ending this week", "warn"),
    "expired": ("Expired", "bad"),
    "not_restored": ("Paid, not restored", "bad"),
    "grace": ("In grace", "warn"),
    "suspended": ("Suspended", "neutral"),
    "cancelled": ("Cancelled", "neutral"),
}
Kind = Literal["give_days", "change_plan", "send_sms", "change_tags"]
_KINDS: dict[Kind, str] = {
    "give_days": "Give days",
    "change_plan": "Change the plan",
    "send_sms": "Send an SMS",
    "change_tags": "Change tags",
}
_FILTERS = tuple(Filters.model_fields)


def _filters(request: ConsoleRequest) -> Filters:
    return parse(Filters, {name: request.query.get(name) or None for name in _FILTERS})


def _kind(request: ConsoleRequest) -> Kind:
    kind: Kind = request.choice("kind", Kind) or "give_days"
    return kind


async def _plan_names(request: ConsoleRequest) -> dict[str, str]:
    return {each.id: each.name for each in (await plans.find(request.db, request.tenant.id, Paging(500))).data}


async def _render(request: ConsoleRequest, template: str, **values: Any) -> Response:
    return request.render(template, states=_STATES, kinds=_KINDS, plans=await _plan_names(request), **values)


def _choices(filters: Filters, counts: Counts, plan_names: dict[str, str]) -> dict[str, list[tuple[str, str, int]]]:
    """What is chosen stays on offer, even if it has nobody."""
    by_plan = ({filters.plan: 0} if filters.plan else {}) | counts.plans
    by_tag = ({filters.tag: 0} if filters.tag else {}) | counts.tags
    return {
        "state": [(state, label, counts.states[state]) for state, (label, _) in _STATES.items()],
        "plan": sorted(((id, plan_names.get(id, ""), count) for id, count in by_plan.items()), key=lambda it: it[1]),
        "tag": [(tag, tag, count) for tag, count in sorted(by_tag.items())],
    }


@router.page(_PATH, "viewer")
async def listing(request: ConsoleRequest) -> Response:
    db, tenant_id, filters, now = request.db, request.tenant.id, _filters(request), request.now
    counts = await selecting.count(db, tenant_id, filters, now)
    return await _render(
        request,
        "subscribers/list.html",
        filters=filters,
        counts=counts,
        choices=_choices(filters, counts, await _plan_names(request)),
        page=await selecting.find(db, tenant_id, filters, request.paging, now, by_end=True),
        quiet=await quiet.get(db, tenant_id, now),
        recent=(await bulk.find(db, tenant_id, Paging(5), now, confirmed=True)).data,
    )


@router.page(f"{_PATH}/export", "viewer")
async def download(request: ConsoleRequest) -> Response:
    output = await selecting.export(request.db, request.tenant.id, _filters(request), Paging(), request.now)
    format: Format = request.choice("format", Format) or "csv"
    return StreamingResponse(output.write(format, ZoneInfo(request.tenant.time_zone)), headers=output.headers(format))


@router.action(f"{_PATH}/start-texts", "owner")
async def start_texts(request: ConsoleRequest) -> Response:
    said = (
        "Imported subscribers get receipts, reminders and expiry notices from now on. Nothing from before is sent.",
        "If your old system still sends its own, stop it first, or they get both.",
    )
    await confirming.ask(request, confirming.Question("Start their texts?", "Yes, start them", said))
    await quiet.end_now(request.db, request.caller.actor, request.now)
    return request.done("Their texts have started.")


async def _form(request: ConsoleRequest, kind: str) -> ModelForm[Any]:
    if kind == "change_plan":
        offered = plan_choices(await plans.every_on_offer(request.db, request.tenant.id))
        return ModelForm(ChangePlan, Input("plan", options=offered), Input("when", "From when", options=WHEN), REASON)
    if kind == "send_sms":
        hint = "It may use {business}, {name} and {account}."
        return ModelForm(SendSms, Input("text", "Message", hint, "long", html=PROSE))
    if kind == "change_tags":
        return ModelForm(
            ChangeTags, Input("add", "Tags to add", kind="lines"), Input("remove", "Tags to remove", kind="lines")
        )
    return ModelForm(GiveDays, Input("days", "Days to give", "They pay nothing for them."), REASON)


@router.page(f"{_PATH}/actions/new", "owner")
async def action_form(request: ConsoleRequest) -> Response:
    filters, kind, ticked = _filters(request), _kind(request), request.query.getlist("ticked")
    people = len(ticked) or (await selecting.count(request.db, request.tenant.id, filters, request.now)).selected
    return await _render(
        request,
        "subscribers/new_action.html",
        kind=kind,
        form=await _form(request, kind),
        filters=Filters() if ticked else filters,
        people=people,
        hidden={
            "kind": kind,
            "selection": (parse(Selection, {"subscriptions": ticked}) if ticked else filters).model_dump_json(),
        },
    )


@router.action(f"{_PATH}/actions/new", "owner")
async def preview(request: ConsoleRequest) -> Response:
    kind = request.text("kind")
    try:
        selection = Selection.model_validate_json(request.text("selection"))
    except ValueError:
        raise Refusal("Choose the subscribers again.") from None
    form = NewBulkAction(selection=selection, action=(await _form(request, kind)).parse(request, kind=kind))
    return request.done(to=f"{_PATH}/actions/{(await bulk.preview(request.engine, request.caller, form)).id}")


@router.page(_PATH + "/actions/{id}", "viewer")
async def one_action(request: ConsoleRequest, id: str) -> Response:
    db, tenant_id = request.db, request.tenant.id
    return await _render(
        request,
        "subscribers/action.html",
        it=await bulk.get(db, tenant_id, id, request.now),
        page=await bulk.lines_of(db, tenant_id, id, request.paging, request.choice("status", LineStatus)),
    )


@router.action(_PATH + "/actions/{id}/confirm", "owner")
async def confirm(request: ConsoleRequest, id: str) -> Response:
    await bulk.confirm(request.engine, request.caller.actor, id)
    return request.done(to=f"{_PATH}/actions/{id}")


async def sends_texts(request: ConsoleRequest, id: str) -> bool:
    """A text can tell customers to pay somewhere else."""
    return (await bulk.get(request.db, request.tenant.id, id, request.now)).action.kind == "send_sms"
