from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from risiti.api.params import Since, StepwiseEngine, TheCaller, TheEngine, Until, router_for
from risiti.features.imports import customers
from risiti.features.imports.customers import Imported, Options
from risiti.features.reports.export import Sheet, export
from risiti.infra.spreadsheets import MAX_BYTES

router = router_for("Import and export")
UPLOADS = {"/v1/customers/import": MAX_BYTES}

_FILE = {"content": {"text/csv": {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/customers/import", openapi_extra={"requestBody": {**_FILE, "required": True}})
async def import_customers(
    engine: StepwiseEngine, caller: TheCaller, request: Request, options: Annotated[Options, Query()]
) -> Imported:
    """The body is a CSV, XLSX or XLS file. Sending it again changes nothing."""
    return await customers.run(engine, caller, await request.body(), options)


@router.get("/exports/{sheet}", response_class=StreamingResponse, responses={200: _FILE})
async def export_sheet(
    engine: TheEngine, caller: TheCaller, sheet: Sheet, since: Since = None, until: Until = None
) -> StreamingResponse:
    """From `since` up to but not including `until`."""
    return StreamingResponse(
        export(engine.db, caller.tenant, sheet, since, until),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{sheet}.csv"'},
    )
