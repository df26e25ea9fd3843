from risiti.api.params import Filter, TheCaller, TheEngine, ThePage, router_for
from risiti.db import Page
from risiti.reconcile import pulls, report
from risiti.reconcile.pulls import Window
from risiti.reconcile.report import Report, Source

router = router_for("Reconciliation")


@router.post("/connections/{id}/reconcile")
async def reconcile_connection(engine: TheEngine, caller: TheCaller, id: str, form: Window | None = None) -> Report:
    """Asks the provider what moved, and books what is new. It is safe to repeat."""
    return await pulls.on_demand(engine, caller, id, form or Window())


@router.get("/reports")
async def list_reports(
    engine: TheEngine,
    caller: TheCaller,
    paging: ThePage,
    connection: Filter = None,
    source: Source | None = None,
    agrees: bool | None = None,
) -> Page[Report]:
    return await report.find(engine.db, caller.tenant.id, paging, connection, source, agrees)


@router.get("/reports/{id}")
async def get_report(engine: TheEngine, caller: TheCaller, id: str) -> Report:
    return await report.get(engine.db, caller.tenant.id, id)
