from dataclasses import replace

from starlette.responses import Response

from risiti.books.model import Standing
from risiti.books.views import SettlementView
from risiti.common.money import Money
from risiti.console import confirming, dates
from risiti.console.confirming import Question
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports import journal
from risiti.features.settlements import attention, decisions, owed, postings, settlements
from risiti.features.settlements.decisions import AllArrived, MarkSettled, Match, NewSettlement, Reason, Remark
from risiti.infra.db import Paging
from risiti.rails.registry import RAILS

router = Router()

_LIST = "/console/settlements"
_IF_REPORTED = "If a connected bank reports the money later, it is matched then, and not counted twice."
_WHY = Input("reason", "Why", html=PROSE)
_REASON = ModelForm(Reason, _WHY)


async def _providers(request: ConsoleRequest) -> dict[str, str]:
    connections = (await request.engine.connections.find(request.tenant, Paging())).data
    return {each.id: each.name for each in connections if not RAILS[each.provider].is_bank}


async def _entry_form(request: ConsoleRequest) -> ModelForm[NewSettlement]:
    ways = {"settlement": "From the provider to the bank", "top_up": "From the bank to the provider"}
    return ModelForm(
        NewSettlement,
        Input("connection", "Provider", options=await _providers(request)),
        Input("kind", "Which way", options=ways),
        AMOUNT_AND_CURRENCY,
        Input("number", "The provider's reference"),
        Input("occurred_at", "When it was sent", "Leave it blank if that was just now.", html={"step": None}),
        Folded(
            Input("fee_minor", "What it cost", "On top of the amount."),
            Input("note", html=PROSE),
            Input("separate", "It is not the one of the same amount that is listed already"),
        ),
    )


async def _marking_form(request: ConsoleRequest) -> ModelForm[MarkSettled]:
    return ModelForm(
        MarkSettled,
        Input("connection", "Provider", options=await _providers(request)),
        Input("until", "Payments made before", "To undo it, give an earlier time.", html={"step": None}),
        _WHY,
    )


@router.page(_LIST, "viewer")
async def every_settlement(request: ConsoleRequest) -> Response:
    paging = replace(dates.paging(request), connection_id=request.query.get("connection") or None)
    page = await settlements.find(request.db, request.tenant.id, paging, request.choice("status", Standing))
    in_transit = await owed.in_transit(request.db, request.tenant.id)
    names = await request.names(*(connection for connection, _ in in_transit), rows=page.data)
    return request.render("settlements/list.html", page=page, in_transit=in_transit, names=names)


@router.page(f"{_LIST}/unsettled", "viewer")
async def unsettled_payments(request: ConsoleRequest) -> Response:
    page = await settlements.unsettled_payments(request.db, request.tenant.id, request.paging)
    form, names = await _marking_form(request), await request.names(rows=page.data)
    return request.render("settlements/unsettled.html", page=page, form=form, names=names)


@router.page(f"{_LIST}/{{id}}", "viewer")
async def one_settlement(request: ConsoleRequest, id: str) -> Response:
    db, tenant_id = request.db, request.tenant.id
    settlement = await settlements.get(db, tenant_id, id)
    covered = await settlements.receipts(db, tenant_id, id, request.paging)
    matched = await settlements.postings(db, tenant_id, settlement)
    candidates = await postings.candidates(db, tenant_id, id) if settlement.in_transit_minor else []
    changes = (await journal.audit(db, tenant_id, Paging(), id)).data[::-1]
    return request.render(
        "settlements/one.html",
        settlement=settlement,
        troubles=attention.troubles(settlement),
        covered=covered,
        matched=matched,
        candidates=candidates,
        changes=changes,
        reason_form=_REASON,
        names=await request.names(
            *(each.actor for each in changes), rows=[settlement, *covered.data, *matched, *candidates]
        ),
    )


@router.page(f"{_LIST}/new", "clerk")
async def settlement_form(request: ConsoleRequest) -> Response:
    initial = {"currency": await request.usual_currency(), "connection": request.query.get("connection")}
    return request.render("settlements/new.html", form=await _entry_form(request), initial=initial)


@router.action(f"{_LIST}/new", "clerk")
async def enter_settlement(request: ConsoleRequest) -> Response:
    form = (await _entry_form(request)).parse(request)
    settlement = await decisions.enter(request.engine.books, request.caller.actor, form, request.keyed)
    return request.done(f"{_money(settlement, settlement.amount_minor)} is booked.", f"{_LIST}/{settlement.id}")


@router.action(f"{_LIST}/confirm-all", "clerk")
async def confirm_all(request: ConsoleRequest) -> Response:
    # The form says when its page was made, so that nobody vouches for a settlement that came since.
    form = ModelForm(AllArrived, Input("until")).parse(request)
    effect = "Every settlement and top-up that is wholly in transit is booked as having reached, or left, your bank."
    await confirming.ask(request, Question("Have they all arrived?", "They have all arrived", [effect, _IF_REPORTED]))
    count = (await decisions.confirm_all(request.engine.books, request.caller.actor, form)).count
    return request.done(f"{count:,} marked as arrived.", _LIST)


@router.action(f"{_LIST}/unsettled", "clerk")
async def mark_settled(request: ConsoleRequest) -> Response:
    form = (await _marking_form(request)).parse(request)
    effect = "Its payments before that time no longer count as waiting to be settled. Nothing is booked."
    await confirming.ask(request, Question("Mark these payments as settled?", "Mark as settled", [effect]))
    count = (await decisions.mark_settled(request.engine.books, request.caller.actor, form)).count
    return request.done(f"{count:,} changed.")


@router.action(f"{_LIST}/{{id}}/match", "clerk")
async def match(request: ConsoleRequest, id: str) -> Response:
    await settlements.get(request.db, request.tenant.id, id)
    form = ModelForm(Match, Input("posting", "Receipt", kind="hidden")).parse(request)
    effects = [
        "It is your own money, so it stops counting as a receipt.",
        "If it is for less, the rest shows as short.",
    ]
    question = Question("Is this the same money?", "Match them", effects)
    await confirming.make(
        request, question, lambda engine: decisions.match(engine.books, request.caller.actor, id, form)
    )
    return request.done("They are matched.", f"{_LIST}/{id}")


@router.action(f"{_LIST}/{{id}}/confirm", "clerk")
async def confirm(request: ConsoleRequest, id: str) -> Response:
    it = await settlements.get(request.db, request.tenant.id, id)
    verb = "left" if it.kind == "top_up" else "reached"
    effect = f"{_money(it, it.in_transit_minor)} is booked as having {verb} a bank account that is not connected."
    await confirming.ask(request, Question(f"Has it {verb} your bank?", "Yes, book it", [effect, _IF_REPORTED]))
    await decisions.confirm(request.engine.books, request.caller.actor, id, Remark())
    return request.done("It is no longer in transit.", f"{_LIST}/{id}")


@router.action(f"{_LIST}/{{id}}/unmatch", "clerk")
async def unmatch(request: ConsoleRequest, id: str) -> Response:
    it = await settlements.get(request.db, request.tenant.id, id)
    effects = [f"All {_money(it, it.amount_minor)} is in transit again."]
    if it.postings and it.kind == "settlement":
        effects.append("The bank's credit waits in review for an owner, unless your statement layout sets it aside.")
    await confirming.ask(request, Question("Put it back in transit?", "Put it back", effects))
    await decisions.unmatch(request.engine.books, request.caller.actor, id, Remark())
    return request.done("It is in transit again.", f"{_LIST}/{id}")


@router.action(f"{_LIST}/{{id}}/accept", "owner")
async def accept(request: ConsoleRequest, id: str) -> Response:
    it, form = await settlements.get(request.db, request.tenant.id, id), _REASON.parse(request)
    effects = ["It no longer needs attention."]
    if lost_minor := max(it.unexplained_minor, 0) + it.short_at_bank_minor:
        effects.append(f"{_money(it, lost_minor)} is written off as a fee.")
    if it.coverage.left_out:
        effects.append("A payment that it did not pay for is still owed to you.")
    await confirming.ask(request, Question("Accept it as it is?", "Accept it", effects))
    await decisions.accept(request.engine.books, request.caller.actor, id, form)
    return request.done("It is accepted.", f"{_LIST}/{id}")


@router.action(f"{_LIST}/{{id}}/reopen", "owner")
async def reopen(request: ConsoleRequest, id: str) -> Response:
    it = await settlements.get(request.db, request.tenant.id, id)
    effects = ["It needs attention again."]
    if lost_minor := it.written_off_minor + it.lost_minor:
        effects.append(f"{_money(it, lost_minor)} is no longer a fee, and is owed to you.")
    await confirming.ask(request, Question("Reopen it?", "Reopen it", effects))
    await decisions.reopen(request.engine.books, request.caller.actor, id, Remark())
    return request.done("It is open again.", f"{_LIST}/{id}")


@router.action(f"{_LIST}/{{id}}/void", "clerk")
async def void(request: ConsoleRequest, id: str) -> Response:
    it, form = await settlements.get(request.db, request.tenant.id, id), _REASON.parse(request)
    effect = f"The books are as if this {_money(it, it.amount_minor)} had never been entered."
    await confirming.ask(request, Question("Void this entry?", "Void it", [effect], is_harmful=True))
    await decisions.void(request.engine.books, request.caller.actor, id, form)
    return request.done("It is void.", f"{_LIST}/{id}")


def _money(settlement: SettlementView, minor: int) -> Money:
    return Money(minor, settlement.currency)
