from starlette.responses import Response

from risiti.console import chart
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.reports import attention, lists, tallies
from risiti.infra.db import Paging

router = Router()

_SPANS = {"": 30, "7": 7, "90": 90}


@router.page("/console", "viewer")
async def overview(visit: Visit) -> Response:
    db, tenant, days = visit.db, visit.tenant, _SPANS.get(visit.query.get("days", ""), _SPANS[""])
    totals = await tallies.totals(db, tenant, visit.now, days, visit.query.get("currency"))
    latest = (await lists.receipts(db, tenant.id, Paging(5))).data
    return visit.render(
        "overview.html",
        totals=totals,
        chart=totals.currency and chart.draw(totals, totals.currency),
        needs=await attention.attention(db, tenant.id),
        most=attention.MOST_COUNTED,
        connections=(await visit.engine.connections.find(tenant, Paging())).data,
        latest=latest,
        names=await visit.names(*totals.collected, rows=latest),
    )
