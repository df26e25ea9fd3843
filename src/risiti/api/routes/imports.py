from typing import Annotated

from fastapi import Query, Request

from risiti.api.params import FILE_BODY, StepwiseEngine, TheCaller, router_for
from risiti.features.imports import customers
from risiti.features.imports.customers import Imported, Options
from risiti.infra.spreadsheets import MAX_BYTES

router = router_for("Imports")
UPLOADS = {"/v1/customers/import": MAX_BYTES}


@router.post("/customers/import", openapi_extra=FILE_BODY)
async def import_customers(
    engine: StepwiseEngine, caller: TheCaller, request: Request, options: Annotated[Options, Query()]
) -> Imported:
    """The body is a CSV, XLSX or XLS file. Sending it again changes nothing."""
    return await customers.run(engine, caller, await request.body(), options)
