from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reconciliation import lookups, whereabouts
from risiti.features.reports import search
from risiti.infra.db import Paging
from risiti.rails.listing import LooksUp
from risiti.rails.registry import RAILS

router = Router()

_LOOKUP = ModelForm(
    lookups.NewLookup,
    *(Input(name, kind="hidden") for name in ("connection", "code", "sms")),
    Input("since", "Book it if it was paid on or after", required=True, html={"type": "date"}),
)


@router.page("/console/search", "viewer")
async def results(request: ConsoleRequest) -> Response:
    typed = request.query.get("q", "")
    found = await search.search(request.db, request.tenant, typed)
    coded = [each for each in found.receipts if found.code and each.number == found.code]
    places = await whereabouts.of_receipts(request.db, request.tenant.id, [each.id for each in coded])
    with_others = [each for each in coded if places[each.id].is_with_others]
    # An SMS also names the account or the order that was paid, and its receipt leads to those.
    if found.code and len(found.receipts) == 1 and (coded or len(found) == 1) and not (found.waiting or with_others):
        return request.done(to=f"/console/receipts/{found.receipts[0].id}")
    connections = (await request.engine.connections.find(request.tenant, Paging())).data if found.code else []
    return request.render(
        "search.html",
        searched=typed,
        found=found,
        with_others=with_others,
        most=search.SHOWN,
        askable=[each for each in connections if each.enabled and issubclass(RAILS[each.provider], LooksUp)],
        names=await request.names(
            rows=[*found.receipts, *found.masked, *found.orders, *found.payments, *found.payouts]
        ),
    )


@router.action("/console/lookups", "clerk")
async def ask_the_provider(request: ConsoleRequest) -> Response:
    form = _LOOKUP.parse(request)
    return request.done(to=f"/console/lookups/{(await lookups.create(request.engine, request.caller, form)).id}")


@router.page("/console/lookups/{id}", "viewer")
async def answer(request: ConsoleRequest, id: str) -> Response:
    lookup = await lookups.get(request.db, request.tenant.id, id)
    if lookup.receipt:
        to = f"/console/reviews/{lookup.review}" if lookup.review else f"/console/receipts/{lookup.receipt}"
        return request.done(f"{lookup.code} was found. {lookup.message}", to)
    response = request.render("lookup.html", lookup=lookup, form=_LOOKUP)
    if lookup.status == "pending":
        response.headers["Refresh"] = "3"
    return response
