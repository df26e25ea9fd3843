from dataclasses import replace

from starlette.responses import Response

from risiti.common.money import Money
from risiti.console import story
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.payouts import payouts
from risiti.features.receipts import manual
from risiti.features.reports import journal, lists
from risiti.features.reviews import reviews
from risiti.infra.db import Paging

router = Router()


@router.page("/console/receipts", "viewer")
async def every_receipt(visit: Visit) -> Response:
    direction, customer = visit.query.get("direction"), visit.query.get("customer") or None
    paging = replace(visit.paging, customer_id=customer)
    page = await lists.receipts(visit.db, visit.tenant.id, paging, direction=direction)
    return visit.render("receipts.html", page=page, names=await visit.names(customer, rows=page.data))


@router.page("/console/receipts/{id}", "viewer")
async def one_receipt(visit: Visit, id: str) -> Response:
    receipt = await journal.receipt(visit.db, visit.tenant.id, id)
    *_, left_minor = await payouts.refundable(visit.db, visit.tenant.id, id)
    return visit.render(
        "receipt.html",
        receipt=receipt,
        left_minor=left_minor,
        reviews=(await lists.open_reviews(visit.db, visit.tenant.id, Paging(), id)).data,
        lines=await story.tell(visit.db, visit.tenant.id, id),
        names=await visit.names(rows=[receipt]),
    )


@router.action("/console/receipts/{id}/assign", "clerk")
async def move_to_another_owner(visit: Visit, id: str) -> Response:
    await journal.receipt(visit.db, visit.tenant.id, id)
    await reviews.reassign(visit.engine.books, visit.caller.actor, id, visit.parse(reviews.Assignment))
    return visit.done("The money has been moved.")


@router.action("/console/receipts/{id}/void", "clerk")
async def void(visit: Visit, id: str) -> Response:
    await journal.receipt(visit.db, visit.tenant.id, id)
    await manual.void_receipt(visit.engine.books, visit.caller.actor, id, visit.parse(manual.Voiding))
    return visit.done("The receipt is void.")


@router.page("/console/receipts/new", "clerk")
async def cash_form(visit: Visit) -> Response:
    connections = (await visit.engine.connections.find(visit.tenant, Paging())).data
    return visit.render("receipt_new.html", connections=connections, currency=await visit.usual_currency())


@router.action("/console/receipts/new", "clerk")
async def enter_receipt(visit: Visit) -> Response:
    form = visit.parse(manual.ManualReceipt, occurred_at=visit.moment("occurred_at"))
    receipt, is_new = await manual.enter_receipt(visit.engine.books, visit.caller.actor, form, visit.keyed)
    amount = Money(receipt.amount_minor, receipt.currency)
    said = f"{amount} is booked." if is_new else "That code was booked already, so nothing was added."
    return visit.done(said, f"/console/receipts/{receipt.id}")


@router.page("/console/notices/{id}", "clerk")
async def one_notice(visit: Visit, id: str) -> Response:
    notice = await journal.notice(visit.db, visit.tenant.id, id)
    return visit.render("notice.html", notice=notice, names=await visit.names(notice.connection))
