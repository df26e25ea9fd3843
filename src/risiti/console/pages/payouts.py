"""Sending money takes two steps: a form, then a confirmation page. However often that is sent, it is one payout."""

from collections.abc import Iterable
from typing import get_args
from urllib.parse import urlencode

from pydantic import BaseModel, field_validator
from starlette.responses import Response

from risiti.books.model import PayoutStatus, Receipt
from risiti.books.views import PayoutView
from risiti.common.fields import AmountMinor
from risiti.common.money import Money
from risiti.console import confirming, dates, destinations, forms, sealing, timeline
from risiti.console.confirming import Question
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, Group, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Refusal
from risiti.features.corrections import drafts
from risiti.features.payouts import cancelling, holders, otps, payouts, send
from risiti.features.payouts.destinations import Where
from risiti.features.payouts.start import NewPayout, NewRefund
from risiti.features.reports import journal, lists, sums
from risiti.idempotency import Keyed
from risiti.infra.db import Paging
from risiti.rails.destination import Kind
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends

router = Router()

_DIGITS = {"inputmode": "numeric"}
_AMOUNT_IN_ITS_CURRENCY = Group("pair", Input("amount_minor", "Amount"), Input("currency", html={"readonly": ""}))
_REASON = Input("reason", html=PROSE)
_CUSTOMER = Input(
    "customer", "Customer's account number", "To pay out of a customer's credit, which then falls by this amount."
)
_REFUND_PHONE = Input(
    "destination.phone",
    "Send it to this phone",
    "Leave it empty to return the money to the payer. Part of an M-Pesa payment needs a number.",
    "tel",
)
_CANCELLATION = ModelForm(cancelling.Cancellation, _REASON)
_OTP = ModelForm(
    otps.OneTimePassword,
    Input(
        "otp",
        "One-time password",
        "The provider has sent it to the account's holder. The money waits until you enter it.",
        html=_DIGITS | {"autocomplete": "one-time-code", "maxlength": 20},
    ),
)


class _StatedRefund(NewRefund):
    amount_minor: AmountMinor  # The API reads a missing amount as all that is left. A blank input must not mean that.

    @field_validator("destination", mode="before")
    @classmethod
    def _blank_is_none(cls, typed: object) -> object:
        return typed or None


def _payout_form(destination: Iterable[Input], way: destinations.Way | None = None) -> ModelForm[NewPayout]:
    through = Input("connection", "Send through", options=way.connections if way else {})
    amount = _AMOUNT_IN_ITS_CURRENCY if way and way.corridor else AMOUNT_AND_CURRENCY
    return ModelForm(NewPayout, *destination, amount, through, _CUSTOMER, _REASON)


async def _refund_form(request: ConsoleRequest, receipt: Receipt, left: Money) -> ModelForm[_StatedRefund]:
    amount = Input("amount_minor", "Amount", f"{left} is left to refund.")
    phone = [_REFUND_PHONE] if await drafts.refunds_to_phones(request.engine, request.tenant, receipt) else []
    return ModelForm(_StatedRefund, amount, *phone, _REASON, nested={"destination": Where}, currency=left.currency)


class Draft(BaseModel):
    keyed: Keyed
    typed: dict[str, str]
    form: NewPayout | NewRefund
    picked: dict[str, str] = {}
    """The choices that led to its form."""


def _edited(request: ConsoleRequest) -> dict[str, object]:
    """What was typed, when Edit on the confirmation page has led back to the form."""
    sealed = request.query.get("edit")
    return dict(sealing.unseal(request, Draft, sealed, "payout").typed) if sealed else {}


@router.page("/console/payouts", "viewer")
async def every_payout(request: ConsoleRequest) -> Response:
    db, tenant_id, paging = request.db, request.tenant.id, dates.paging(request)
    if request.query.get("status") == "otp":
        page = await lists.payouts_awaiting_otp(db, tenant_id, paging)
        totals = await sums.of_payouts_awaiting_otp(db, tenant_id, paging)
    else:
        status = request.choice("status", PayoutStatus)
        page = await payouts.find(db, tenant_id, paging, None, status, None)
        totals = await sums.by_status(db, tenant_id, paging, "payout", status)
    return request.render("payouts.html", page=page, sums=totals, names=await request.names(rows=page.data))


@router.page("/console/payouts/{id}", "viewer")
async def one_payout(request: ConsoleRequest, id: str) -> Response:
    payout = PayoutView.model_validate(await payouts.get(request.db, request.tenant.id, id))
    lines = await timeline.lines_of(request.db, request.tenant.id, id)
    names = await request.names(rows=[payout])
    return request.render(
        "payout.html", otp_form=_OTP, cancel_form=_CANCELLATION, payout=payout, lines=lines, names=names
    )


@router.page("/console/payouts/new", "owner")
async def payout_form(request: ConsoleRequest) -> Response:
    connections = (await request.engine.connections.find(request.tenant, Paging())).data
    currency = await request.usual_currency()
    every = destinations.ways(connections, currency)
    if not (kinds := [kind for kind in get_args(Kind) if any(way.kind == kind for way in every)]):
        able = [rail.title for rail in RAILS.values() if issubclass(rail, Sends)]
        return request.render("payout_new.html", way=None, able=able)
    kind = request.query["to"] if request.query.get("to") in kinds else kinds[0]
    ways = {way.key: way for way in every if way.kind == kind}
    way = ways.get(request.query.get("way", "")) or next(iter(ways.values()))
    asked = await destinations.asking(request, way)
    return request.render(
        "payout_new.html",
        kinds=kinds,
        ways={key: each.label for key, each in ways.items()},
        way=way,
        asked=asked,
        form=_payout_form(asked.inputs.values(), way),
        initial={"currency": way.corridor.currency if way.corridor else currency} | _edited(request),
    )


@router.action("/console/payouts/new", "owner")
async def draft_payout(request: ConsoleRequest) -> Response:
    asked = _payout_form(destinations.INPUTS.values())
    form = await drafts.spelled_out(request.engine, request.tenant, asked.parse(request))
    return await _to_confirmation(request, form, asked.as_typed(request))


@router.page("/console/receipts/{id}/refund", "owner")
async def refund_form(request: ConsoleRequest, id: str) -> Response:
    receipt, _, left_minor = await payouts.refundable(request.db, request.tenant.id, id)
    left = Money(max(left_minor, 0), receipt.currency)
    initial = {"amount": left.major} | _edited(request)
    return request.render(
        "refund.html", receipt=receipt, form=await _refund_form(request, receipt, left), initial=initial
    )


@router.action("/console/receipts/{id}/refund", "owner")
async def draft_refund(request: ConsoleRequest, id: str) -> Response:
    receipt, _, left_minor = await payouts.refundable(request.db, request.tenant.id, id)
    asked = await _refund_form(request, receipt, Money(left_minor, receipt.currency))
    return await _to_confirmation(request, asked.parse(request, receipt=id), asked.as_typed(request))


async def _to_confirmation(request: ConsoleRequest, form: NewPayout | NewRefund, typed: dict[str, str]) -> Response:
    await drafts.check(request.engine, request.caller, form, request.keyed)  # So that a refusal shows beside the form.
    picked = {name: request.query[name] for name in ("to", "way", "bank") if name in request.query}
    draft = Draft(keyed=request.keyed, typed=typed, form=form, picked=picked)
    return request.done(to=f"/console/payouts/confirm/{sealing.seal(request, draft)}")


def _edit_link(drafted: Draft, sealed: str) -> str:
    if isinstance(drafted.form, NewRefund):
        return f"/console/receipts/{drafted.form.receipt}/refund?edit={sealed}"
    return "/console/payouts/new?" + urlencode(drafted.picked | {"edit": sealed})


async def _recipient(request: ConsoleRequest, form: NewPayout) -> dict[str, object]:
    enquiry = holders.Enquiry(connection=form.connection, currency=form.currency, destination=form.destination)
    holder = await holders.look_up(request.engine, request.caller, enquiry)
    return {"holder": holder, "place": await destinations.place_of(request, form)}


@router.page("/console/payouts/confirm/{draft}", "owner")
async def confirmation(request: ConsoleRequest, draft: str) -> Response:
    db, tenant_id, drafted = request.db, request.tenant.id, sealing.unseal(request, Draft, draft, "payout")
    form = drafted.form
    receipt = await journal.receipt(db, tenant_id, form.receipt) if isinstance(form, NewRefund) else None
    if found := await payouts.earlier(db, tenant_id, "refund" if receipt else "payout", drafted.keyed, None):
        return request.done("You have confirmed this already.", f"/console/payouts/{found[0].id}")
    shown: dict[str, object] = {
        "form": form,
        "receipt": receipt,
        "edit": _edit_link(drafted, draft),
        "place": {},
        "holder": None,
        "to": form.destination and form.destination.model_dump(),
    }
    shown["names"] = await request.names(rows=[form, receipt])
    try:
        checked = await drafts.check(request.engine, request.caller, form, drafted.keyed)
    except Refusal as refusal:  # Something has changed since the form was sent.
        request.refused = forms.Refused(refusal, "", {}, None)
        return request.render("payout_confirm.html", **shown, can_send=False, warnings=(), parts=())
    if isinstance(form, NewPayout):
        shown |= await _recipient(request, form)
    else:
        shown["to"] = checked.destination
    parts = await confirming.in_words(request, checked.effect.model_copy(update={"totals": []}))
    return request.render("payout_confirm.html", **shown, can_send=True, warnings=checked.warnings, parts=parts)


@router.action("/console/payouts/confirm/{draft}", "owner")
async def confirm(request: ConsoleRequest, draft: str) -> Response:
    drafted = sealing.unseal(request, Draft, draft, "payout")
    payout = await drafts.start(request.engine, request.caller, drafted.form, drafted.keyed)
    return request.done(f"The {payout.kind} of {payout.amount} is accepted.", f"/console/payouts/{payout.id}")


@router.action("/console/payouts/{id}/otp", "owner")
async def submit_otp(request: ConsoleRequest, id: str) -> Response:
    await otps.submit(request.engine, request.caller, id, _OTP.parse(request).otp)
    payout = await payouts.get(request.db, request.tenant.id, id)
    trial = (await request.engine.connections.get(request.tenant, payout.connection_id)).open_trial
    is_of_trial = trial and trial == payout.metadata.get("risiti_trial")
    return request.done(
        "The provider has taken the password.", f"/console/setup/trials/{trial}" if is_of_trial else None
    )


@router.action("/console/payouts/{id}/resend-otp", "owner")
async def resend_otp(request: ConsoleRequest, id: str) -> Response:
    await otps.resend(request.engine, request.caller, id)
    return request.done("The provider has sent the password again.")


@router.action("/console/payouts/{id}/refresh", "clerk")
async def ask_the_provider(request: ConsoleRequest, id: str) -> Response:
    await send.refresh(request.engine, request.caller, id)
    return request.done("Any answer from the provider shows below. It can take a moment.")


@router.action("/console/payouts/{id}/cancel", "owner")
async def cancel(request: ConsoleRequest, id: str) -> Response:
    payout, form = await payouts.get(request.db, request.tenant.id, id), _CANCELLATION.parse(request)
    said = "It will not be sent. To pay it after all, you make a new one."
    question = Question(f"Cancel the {payout.kind} of {payout.amount}?", "Yes, cancel it", [said], is_harmful=True)
    await confirming.ask(request, question, lambda engine: cancelling.rehearse(engine, request.caller, id))
    await cancelling.cancel(request.engine, request.caller, id, form)
    return request.done("It is cancelled, and no money has left.")
