from dataclasses import replace

from starlette.responses import Response

from risiti.common.money import Money
from risiti.console import dates, timeline
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import AMOUNT_AND_CURRENCY, Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.corrections import drafts
from risiti.features.payouts import payouts
from risiti.features.receipts import codes, corrections, manual
from risiti.features.reports import journal, lists, sums
from risiti.features.settlements import settlements
from risiti.infra.db import Paging
from risiti.rails.networks import NETWORKS

router = Router()


async def _entry_form(request: ConsoleRequest) -> ModelForm[manual.ManualReceipt]:
    connections = (await request.engine.connections.find(request.tenant, Paging())).data
    places = {"": "Cash at the office"} | {each.id: each.name for each in connections}
    ridden = (await codes.networks_by_connection(request.engine, request.tenant)).values()
    networks = [network for each in ridden for network in each]
    networks = networks or [each for each in NETWORKS.values() if each.country == request.tenant.country]
    titles = {each.name: each.full_title for each in sorted(networks, key=lambda each: each.full_title)}
    return ModelForm(
        manual.ManualReceipt,
        AMOUNT_AND_CURRENCY,
        Input("customer", "Customer's account number"),
        Input("order", "Order's reference"),
        Input("note", html=PROSE),
        Folded(
            Input("code", "Code on the payer's SMS", "With it, the payment is not booked again when it is reported."),
            Input(
                "network",
                "Network",
                "Needed only if the code could be from more than one.",
                kind="select" if len(titles) > 1 else "hidden",
                options=titles,
            ),
            Input("connection", "Where it landed", kind="select" if connections else "hidden", options=places),
            Input("occurred_at", "When it was paid", html={"step": None}),
            title="It was not cash, or not today",
        ),
    )


@router.page("/console/receipts", "viewer")
async def every_receipt(request: ConsoleRequest) -> Response:
    direction, customer = request.query.get("direction"), request.query.get("customer") or None
    paging = replace(dates.paging(request), customer_id=customer)
    page = await lists.receipts(request.db, request.tenant.id, paging, direction=direction)
    totals = await sums.of_receipts(request.db, request.tenant.id, paging, direction)
    return request.render("receipts.html", page=page, sums=totals, names=await request.names(customer, rows=page.data))


@router.page("/console/receipts/{id}", "viewer")
async def one_receipt(request: ConsoleRequest, id: str) -> Response:
    receipt = await journal.receipt(request.db, request.tenant.id, id)
    row, _, left_minor = await payouts.refundable(request.db, request.tenant.id, id)
    return request.render(
        "receipt.html",
        receipt=receipt,
        corrections=await corrections.possible(request.db, row, left_minor),
        can_refund=await drafts.can_refund(request.engine, request.tenant, row, left_minor),
        reviews=(await lists.open_reviews(request.db, request.tenant.id, Paging(), id)).data,
        settled_in=await settlements.covering(request.db, request.tenant.id, id),
        story=await timeline.story_of(request.db, request.tenant.id, id, request.now),
        names=await request.names(rows=[receipt]),
    )


@router.page("/console/receipts/new", "clerk")
async def cash_form(request: ConsoleRequest) -> Response:
    initial = {name: request.query.get(name) for name in ("customer", "order")}
    initial["currency"] = await request.usual_currency()
    return request.render("receipt_new.html", form=await _entry_form(request), initial=initial)


@router.action("/console/receipts/new", "clerk")
async def enter_receipt(request: ConsoleRequest) -> Response:
    form = (await _entry_form(request)).parse(request)
    receipt, is_new = await manual.enter_receipt(request.engine, request.caller, form, request.keyed)
    amount = Money(receipt.amount_minor, receipt.currency)
    message = f"{amount} is booked." if is_new else "That code was booked already, so nothing was added."
    return request.done(message, f"/console/receipts/{receipt.id}")


@router.page("/console/notices/{id}", "clerk")
async def one_notice(request: ConsoleRequest, id: str) -> Response:
    notice = await journal.notice(request.db, request.tenant.id, id)
    return request.render("notice.html", notice=notice, names=await request.names(notice.connection))
