from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.reconciliation import pulls, report
from risiti.features.reconciliation.pulls import Window
from risiti.features.reconciliation.report import Source
from risiti.infra.db import Paging
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS

router = Router()

_PATH = "/console/reports"


@router.page(_PATH, "viewer")
async def listing(visit: Visit) -> Response:
    shown, connections = visit.query.get("show"), (await visit.engine.connections.find(visit.tenant, Paging(500))).data
    source: Source | None = "file" if shown == "files" else None
    agrees = False if shown == "differs" else None
    return visit.render(
        "files/reports.html",
        page=await report.find(visit.db, visit.tenant.id, visit.paging, source, agrees),
        names={each.id: each.name for each in connections},
        pullable={each.id: each.name for each in reversed(connections) if issubclass(RAILS[each.provider], Lists)},
    )


@router.action(_PATH, "clerk")
async def reconcile_now(visit: Visit) -> Response:
    made = await pulls.on_demand(visit.engine, visit.caller, visit.text("connection"), Window())
    return visit.done(to=f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "viewer")
async def show(visit: Visit, id: str) -> Response:
    found = await report.get(visit.db, visit.tenant.id, id)
    connection = await visit.engine.connections.view(visit.tenant, found.connection)
    return visit.render("files/report.html", report=found, connection=connection)
