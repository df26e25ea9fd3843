from starlette.responses import Response

from risiti.console import attention, chart, dates
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports import first_steps, lists, tallies
from risiti.infra.db import Paging

router = Router()

_SPANS = {"": 30, "7": 7, "90": 90}


@router.page("/console", "viewer")
async def overview(request: ConsoleRequest) -> Response:
    db, tenant, currency = request.db, request.tenant, request.query.get("currency")
    months = await tallies.months(db, tenant, request.now)
    if month := dates.month(request):
        totals = await tallies.of_month(db, tenant, request.now, month, currency)
    else:
        days = _SPANS.get(request.query.get("days", ""), _SPANS[""])
        totals = await tallies.totals(db, tenant, request.now, days, currency)
    latest = (await lists.receipts(db, tenant.id, Paging(5))).data
    return request.render(
        "overview.html",
        totals=totals,
        month=month,
        months=sorted({*months, month or months[0]}, reverse=True),
        chart=totals.currency and chart.draw(totals, totals.currency),
        needs=await attention.needs(request),
        done=await first_steps.taken(db, tenant.id),
        latest=latest,
        names=await request.names(*totals.collected, rows=latest),
    )
