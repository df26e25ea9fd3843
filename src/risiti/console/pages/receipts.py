from dataclasses import replace

from starlette.responses import Response

from risiti.common.money import Money
from risiti.console import timeline
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.payouts import payouts
from risiti.features.receipts import manual
from risiti.features.reports import journal, lists
from risiti.features.reviews import reviews
from risiti.infra.db import Paging

router = Router()


@router.page("/console/receipts", "viewer")
async def every_receipt(request: ConsoleRequest) -> Response:
    direction, customer = request.query.get("direction"), request.query.get("customer") or None
    paging = replace(request.paging, customer_id=customer)
    page = await lists.receipts(request.db, request.tenant.id, paging, direction=direction)
    return request.render("receipts.html", page=page, names=await request.names(customer, rows=page.data))


@router.page("/console/receipts/{id}", "viewer")
async def one_receipt(request: ConsoleRequest, id: str) -> Response:
    receipt = await journal.receipt(request.db, request.tenant.id, id)
    *_, left_minor = await payouts.refundable(request.db, request.tenant.id, id)
    return request.render(
        "receipt.html",
        receipt=receipt,
        left_minor=left_minor,
        reviews=(await lists.open_reviews(request.db, request.tenant.id, Paging(), id)).data,
        lines=await timeline.lines_of(request.db, request.tenant.id, id),
        names=await request.names(rows=[receipt]),
    )


@router.action("/console/receipts/{id}/assign", "clerk")
async def move_to_another_owner(request: ConsoleRequest, id: str) -> Response:
    await journal.receipt(request.db, request.tenant.id, id)
    await reviews.reassign(request.engine.books, request.caller.actor, id, request.parse(reviews.Assignment))
    return request.done("The money has been moved.")


@router.action("/console/receipts/{id}/void", "clerk")
async def void(request: ConsoleRequest, id: str) -> Response:
    await journal.receipt(request.db, request.tenant.id, id)
    await manual.void_receipt(request.engine.books, request.caller.actor, id, request.parse(manual.Voiding))
    return request.done("The receipt is void.")


@router.page("/console/receipts/new", "clerk")
async def cash_form(request: ConsoleRequest) -> Response:
    connections = (await request.engine.connections.find(request.tenant, Paging())).data
    return request.render("receipt_new.html", connections=connections, currency=await request.usual_currency())


@router.action("/console/receipts/new", "clerk")
async def enter_receipt(request: ConsoleRequest) -> Response:
    form = request.parse(manual.ManualReceipt, occurred_at=request.moment("occurred_at"))
    receipt, is_new = await manual.enter_receipt(request.engine.books, request.caller.actor, form, request.keyed)
    amount = Money(receipt.amount_minor, receipt.currency)
    said = f"{amount} is booked." if is_new else "That code was booked already, so nothing was added."
    return request.done(said, f"/console/receipts/{receipt.id}")


@router.page("/console/notices/{id}", "clerk")
async def one_notice(request: ConsoleRequest, id: str) -> Response:
    notice = await journal.notice(request.db, request.tenant.id, id)
    return request.render("notice.html", notice=notice, names=await request.names(notice.connection))
