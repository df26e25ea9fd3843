"""Every correction takes the same two steps: a form with a reason, then a page that shows its effect."""

from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from starlette.responses import Response

from risiti.console import confirming, sealing
from risiti.console.corrections import credit, receipts, subscriptions, wording
from risiti.console.corrections.offers import Correction, Offer
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.engine import Engine
from risiti.errors import Forbidden, Invalid, Refusal
from risiti.features.corrections import previews
from risiti.features.corrections.effects import Effect
from risiti.idempotency import Keyed

router = Router()

_OFFERS = {each.path: each for module in (credit, subscriptions, receipts) for each in module.OFFERS}


class Draft(BaseModel):
    offer: str
    subject_id: str
    keyed: Keyed
    form_json: str


@dataclass(frozen=True, slots=True)
class _Filled:
    correction: Correction[Any]
    form: BaseModel
    keyed: Keyed

    async def make(self, engine: Engine) -> object:
        return await self.correction.make(engine, self.form, self.keyed)


async def _preview(request: ConsoleRequest, filled: _Filled) -> Effect:
    try:
        return await previews.preview(request.engine, request.tenant.id, filled.make)
    except Refusal as refusal:
        raise wording.Wording({}, ZoneInfo(request.tenant.time_zone)).refusal(refusal, filled.correction.form) from None


def _add_form(offer: Offer) -> None:
    @router.page(offer.path, offer.role)
    async def show(request: ConsoleRequest, id: str) -> Response:
        return request.render("correction.html", correction=await offer.open(request, id))

    @router.action(offer.path, offer.role)
    async def fill_in(request: ConsoleRequest, id: str) -> Response:
        correction = await offer.open(request, id)
        asked, stored = correction.form, correction.stored
        form = asked.parse_edit(request, asked.model, stored) if stored else asked.parse(request)
        if not request.text("reason"):  # The API lets some corrections go without one.
            raise Invalid("reason", "is needed.")
        filled = _Filled(correction, form, request.keyed)
        await _preview(request, filled)  # So that a refusal shows beside the form.
        form_json = filled.form.model_dump_json(exclude_unset=True)
        draft = Draft(offer=offer.path, subject_id=id, keyed=request.keyed, form_json=form_json)
        return request.done(to=f"/console/corrections/{sealing.seal(request, draft)}")


for _offer in _OFFERS.values():
    _add_form(_offer)


async def _unsealed(request: ConsoleRequest, sealed: str) -> _Filled:
    draft = sealing.unseal(request, Draft, sealed, "correction")
    offer = _OFFERS[draft.offer]
    if not request.may(offer.role):
        raise Forbidden("Your role no longer allows this.")
    correction = await offer.open(request, draft.subject_id)
    return _Filled(correction, correction.form.model.model_validate_json(draft.form_json), draft.keyed)


def _done_already(request: ConsoleRequest, filled: _Filled) -> Response:
    return request.done(f"{filled.correction.done} You had confirmed this already.", filled.correction.subject.path)


@router.page("/console/corrections/{draft}", "clerk")
async def confirmation(request: ConsoleRequest, draft: str) -> Response:
    filled = await _unsealed(request, draft)
    if await previews.was_confirmed(request.db, request.tenant.id, confirming.id_of(filled.keyed)):
        return _done_already(request, filled)
    effect = await _preview(request, filled)
    asked = wording.Wording({}, ZoneInfo(request.tenant.time_zone)).asked(filled.correction.form, filled.form)
    return request.render(
        "confirm.html",
        question=confirming.Question(filled.correction.title, "Confirm", facts=asked),
        subject=filled.correction.subject,
        warnings=(),
        parts=await confirming.in_words(request, effect),
        hidden={"shown": effect.model_dump_json()},
    )


@router.action("/console/corrections/{draft}", "clerk")
async def confirm(request: ConsoleRequest, draft: str) -> Response:
    filled = await _unsealed(request, draft)
    if not await confirming.commit(request, filled.keyed, filled.make, request.text("shown")):
        return _done_already(request, filled)
    return request.done(filled.correction.done, filled.correction.subject.path)
