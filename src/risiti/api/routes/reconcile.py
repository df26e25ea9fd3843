from typing import Annotated

from risiti.api import permissions
from risiti.api.params import (
    Filter,
    StepwiseEngine,
    TheCaller,
    TheEngine,
    filtered_by,
    router_for,
)
from risiti.features.reconciliation import lookups, pulls, report
from risiti.features.reconciliation.lookups import LookupView, NewLookup
from risiti.features.reconciliation.pulls import Window
from risiti.features.reconciliation.report import Report, Source
from risiti.infra.db import Page, Paging

router = router_for("Reconciliation")


@router.post("/connections/{id}/reconcile")
async def reconcile_connection(
    engine: StepwiseEngine, caller: TheCaller, id: str, form: Window | None = None
) -> Report:
    """Asks the provider what moved, and books what is new. It is safe to repeat."""
    form = form or Window()
    permissions.check_fields(caller, form, "since")
    return await pulls.on_demand(engine, caller, id, form)


@router.get("/reports")
async def list_reports(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("connection")],
    source: Source | None = None,
    agrees: bool | None = None,
) -> Page[Report]:
    return await report.find(engine.db, caller.tenant.id, paging, source, agrees)


@router.get("/reports/{id}")
async def get_report(engine: TheEngine, caller: TheCaller, id: str) -> Report:
    return await report.get(engine.db, caller.tenant.id, id)


@router.post("/lookups", status_code=201)
async def create_lookup(engine: StepwiseEngine, caller: TheCaller, form: NewLookup) -> LookupView:
    """Asks M-Pesa about one code. Unless the books know it, the look-up is `pending` until the answer comes."""
    permissions.check_fields(caller, form, "since")
    return await lookups.create(engine, caller, form)


@router.get("/lookups")
async def list_lookups(
    engine: TheEngine, caller: TheCaller, paging: Annotated[Paging, filtered_by("connection")], code: Filter = None
) -> Page[LookupView]:
    return await lookups.find(engine.db, caller.tenant.id, paging, code)


@router.get("/lookups/{id}")
async def get_lookup(engine: TheEngine, caller: TheCaller, id: str) -> LookupView:
    return await lookups.get(engine.db, caller.tenant.id, id)
