"""Money out takes two steps. The first seals a draft into the second's URL, with the key that it will be sent under.

So however often that page is reloaded, returned to or confirmed, it is one payout, and nobody else can forge it.
"""

import base64

from cryptography.exceptions import InvalidTag
from pydantic import BaseModel
from starlette.responses import Response

from risiti.books.model import PayoutStatus
from risiti.books.views import PayoutView
from risiti.common.errors import NotFound, SecretLost
from risiti.common.fields import parse
from risiti.console import story
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.payouts import payouts, send
from risiti.features.payouts.start import NewPayout, NewRefund, Where, destination_of, start_payout, start_refund
from risiti.features.reports import journal, lists
from risiti.idempotency import Keyed
from risiti.infra.db import Paging
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends

router = Router()


class Draft(BaseModel):
    keyed: Keyed
    form: NewPayout | NewRefund


@router.page("/console/payouts", "viewer")
async def every_payout(visit: Visit) -> Response:
    if visit.query.get("status") == "otp":
        page = await lists.payouts_awaiting_otp(visit.db, visit.tenant.id, visit.paging)
    else:
        status = visit.choice("status", PayoutStatus)
        page = await payouts.find(visit.db, visit.tenant.id, visit.paging, None, status, None)
    return visit.render("payouts.html", page=page, names=await visit.names(rows=page.data))


@router.page("/console/payouts/{id}", "viewer")
async def one_payout(visit: Visit, id: str) -> Response:
    payout = PayoutView.model_validate(await payouts.get(visit.db, visit.tenant.id, id))
    lines = await story.tell(visit.db, visit.tenant.id, id)
    return visit.render("payout.html", payout=payout, lines=lines, names=await visit.names(rows=[payout]))


@router.page("/console/payouts/new", "owner")
async def payout_form(visit: Visit) -> Response:
    connections = (await visit.engine.connections.find(visit.tenant, Paging())).data
    senders = {each.id: each.name for each in connections if each.enabled and issubclass(RAILS[each.provider], Sends)}
    return visit.render("payout_new.html", senders=senders, currency=await visit.usual_currency())


@router.action("/console/payouts/new", "owner")
async def draft_payout(visit: Visit) -> Response:
    typed = {name: visit.text(f"destination.{name}") or None for name in Where.model_fields}
    form = visit.parse(NewPayout, destination=parse(Where, typed, "destination"))
    # The owner confirms the very number that will be paid, with its country code.
    form.destination = Where(**destination_of(await visit.engine.connections.get(visit.tenant, form.connection), form))
    return _to_confirmation(visit, form)


@router.page("/console/receipts/{id}/refund", "owner")
async def refund_form(visit: Visit, id: str) -> Response:
    receipt, _, left_minor = await payouts.refundable(visit.db, visit.tenant.id, id)
    return visit.render("refund.html", receipt=receipt, left_minor=left_minor)


@router.action("/console/receipts/{id}/refund", "owner")
async def draft_refund(visit: Visit, id: str) -> Response:
    receipt, _, left_minor = await payouts.refundable(visit.db, visit.tenant.id, id)
    form = visit.parse(NewRefund, receipt=id, amount_minor=visit.amount(receipt.currency))
    if (form.amount_minor or 0) > left_minor:
        raise payouts.too_much(receipt, left_minor)
    return _to_confirmation(visit, form)


def _to_confirmation(visit: Visit, form: NewPayout | NewRefund) -> Response:
    draft = Draft(keyed=visit.keyed, form=form).model_dump_json().encode()
    sealed = visit.engine.vault.seal(draft, f"draft {visit.secret}")
    return visit.done(to=f"/console/payouts/confirm/{base64.urlsafe_b64encode(sealed).decode().rstrip('=')}")


def _unsealed(visit: Visit, draft: str) -> Draft:
    try:
        sealed = base64.urlsafe_b64decode(draft + "==")
        return Draft.model_validate_json(visit.engine.vault.unseal(sealed, f"draft {visit.secret}"))
    except (ValueError, InvalidTag, SecretLost):
        raise NotFound("such payout", "to confirm") from None


@router.page("/console/payouts/confirm/{draft}", "owner")
async def confirmation(visit: Visit, draft: str) -> Response:
    db, tenant_id, drafted = visit.db, visit.tenant.id, _unsealed(visit, draft)
    form = drafted.form
    receipt = await journal.receipt(db, tenant_id, form.receipt) if isinstance(form, NewRefund) else None
    if found := await payouts.earlier(db, tenant_id, "refund" if receipt else "payout", drafted.keyed, None):
        return visit.done("You have confirmed this already.", f"/console/payouts/{found[0].id}")
    return visit.render(
        "payout_confirm.html", form=form, receipt=receipt, names=await visit.names(rows=[form, receipt])
    )


@router.action("/console/payouts/confirm/{draft}", "owner")
async def confirm(visit: Visit, draft: str) -> Response:
    drafted = _unsealed(visit, draft)
    if isinstance(drafted.form, NewRefund):
        payout, _ = await start_refund(visit.engine, visit.caller, drafted.form, drafted.keyed)
    else:
        payout, _ = await start_payout(visit.engine, visit.caller, drafted.form, drafted.keyed)
    return visit.done(f"The {payout.kind} of {payout.amount} is accepted.", f"/console/payouts/{payout.id}")


@router.action("/console/payouts/{id}/otp", "owner")
async def submit_otp(visit: Visit, id: str) -> Response:
    await send.submit_otp(visit.engine, visit.caller, id, visit.text("otp"))
    return visit.done("The provider has taken the password.")


@router.action("/console/payouts/{id}/refresh", "clerk")
async def ask_the_provider(visit: Visit, id: str) -> Response:
    await send.refresh(visit.engine, visit.caller, id)
    return visit.done("Any answer from the provider shows below. It can take a moment.")


@router.action("/console/payouts/{id}/cancel", "owner")
async def cancel(visit: Visit, id: str) -> Response:
    await payouts.cancel(visit.engine.books, visit.caller, id)
    return visit.done("It is cancelled, and nothing was sent.")
