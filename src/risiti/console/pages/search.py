from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.db import Paging
from risiti.insight import search
from risiti.rails.listing import LooksUp
from risiti.rails.registry import RAILS
from risiti.reconcile import lookups

router = Router()


@router.page("/console/search", "viewer")
async def results(visit: Visit) -> Response:
    typed = visit.query.get("q", "")
    found = await search.search(visit.db, visit.tenant, typed)
    if found.code and len(found) == len(found.receipts) == 1:
        return visit.done(to=f"/console/receipts/{found.receipts[0].id}")
    connections = (await visit.engine.connections.find(visit.tenant, Paging())).data if found.code else []
    return visit.render(
        "search.html",
        searched=typed,
        found=found,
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
        return visit.done(f"{lookup.code} was found, and is booked.", f"/console/receipts/{lookup.receipt}")
    response = visit.render("lookup.html", lookup=lookup)
    if lookup.status == "pending":
        response.headers["Refresh"] = "3"
    return response
