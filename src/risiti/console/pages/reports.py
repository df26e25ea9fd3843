from starlette.responses import Response

from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reconciliation import pulls, report
from risiti.features.reconciliation.pulls import Window
from risiti.features.reconciliation.report import Source
from risiti.infra.db import Paging
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS

router = Router()

_PATH = "/console/reports"


@router.page(_PATH, "viewer")
async def listing(request: ConsoleRequest) -> Response:
    shown, connections = (
        request.query.get("show"),
        (await request.engine.connections.find(request.tenant, Paging(500))).data,
    )
    source: Source | None = "file" if shown == "files" else None
    agrees = False if shown == "differs" else None
    return request.render(
        "files/reports.html",
        page=await report.find(request.db, request.tenant.id, request.paging, source, agrees),
        names={each.id: each.name for each in connections},
        pullable={each.id: each.name for each in reversed(connections) if issubclass(RAILS[each.provider], Lists)},
    )


@router.action(_PATH, "clerk")
async def reconcile_now(request: ConsoleRequest) -> Response:
    made = await pulls.on_demand(request.engine, request.caller, request.text("connection"), Window())
    return request.done(to=f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "viewer")
async def show(request: ConsoleRequest, id: str) -> Response:
    found = await report.get(request.db, request.tenant.id, id)
    connection = await request.engine.connections.view(request.tenant, found.connection)
    return request.render("files/report.html", report=found, connection=connection)
