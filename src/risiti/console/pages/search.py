from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.reconciliation import lookups, whereabouts
from risiti.features.reports import search
from risiti.infra.db import Paging
from risiti.rails.listing import LooksUp
from risiti.rails.registry import RAILS

router = Router()


@router.page("/console/search", "viewer")
async def results(visit: Visit) -> Response:
    typed = visit.query.get("q", "")
    found = await search.search(visit.db, visit.tenant, typed)
    coded = [each for each in found.receipts if found.code and each.number == found.code]
    places = await whereabouts.of_receipts(visit.db, visit.tenant.id, [each.id for each in coded])
    with_others = [each for each in coded if places[each.id].is_with_others]
    if found.code and len(found) == len(found.receipts) == 1 and not with_others:
        return visit.done(to=f"/console/receipts/{found.receipts[0].id}")
    connections = (await visit.engine.connections.find(visit.tenant, Paging())).data if found.code else []
    return visit.render(
        "search.html",
        searched=typed,
        found=found,
        with_others=with_others,
        most=search.SHOWN,
        askable=[each for each in connections if each.enabled and issubclass(RAILS[each.provider], LooksUp)],
        names=await visit.names(rows=[*found.receipts, *found.masked, *found.orders, *found.payments, *found.payouts]),
    )


@router.action("/console/lookups", "clerk")
async def ask_the_provider(visit: Visit) -> Response:
    form = visit.parse(lookups.NewLookup, since=visit.moment("since"))
    return visit.done(to=f"/console/lookups/{(await lookups.create(visit.engine, visit.caller, form)).id}")


@router.page("/console/lookups/{id}", "viewer")
async def answer(visit: Visit, id: str) -> Response:
    lookup = await lookups.get(visit.db, visit.tenant.id, id)
    if lookup.receipt:
        to = f"/console/reviews/{lookup.review}" if lookup.review else f"/console/receipts/{lookup.receipt}"
        return visit.done(f"{lookup.code} was found. {lookup.message}", to)
    response = visit.render("lookup.html", lookup=lookup)
    if lookup.status == "pending":
        response.headers["Refresh"] = "3"
    return response
