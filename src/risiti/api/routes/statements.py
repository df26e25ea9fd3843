from typing import Annotated

from fastapi import Query, Request

from risiti.api.params import FILE_BODY, StepwiseEngine, TheCaller, TheEngine, ThePage, router_for
from risiti.features.reconciliation.report import Report
from risiti.features.reconciliation.statements import importing, mappings
from risiti.features.reconciliation.statements.importing import StatementImport
from risiti.features.reconciliation.statements.mappings import MappingChange, MappingView, NewMapping
from risiti.infra.db import Page
from risiti.infra.spreadsheets import MAX_BYTES

router = router_for("Statements")

UPLOADS = {"/v1/statements": MAX_BYTES}


@router.post("/statements", openapi_extra=FILE_BODY)
async def import_statement(
    engine: StepwiseEngine, caller: TheCaller, request: Request, form: Annotated[StatementImport, Query()]
) -> Report:
    """The body is the file: CSV, XLSX or XLS. Importing it again changes nothing."""
    return await importing.import_statement(engine, caller, form, await request.body())


@router.post("/mappings", status_code=201)
async def create_mapping(engine: TheEngine, caller: TheCaller, form: NewMapping) -> MappingView:
    """Says how to read a bank's or a gateway's export."""
    return await mappings.create(engine, caller, form)


@router.get("/mappings")
async def list_mappings(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[MappingView]:
    return await mappings.find(engine.db, caller.tenant.id, paging)


@router.get("/mappings/{id}")
async def get_mapping(engine: TheEngine, caller: TheCaller, id: str) -> MappingView:
    return await mappings.get(engine.db, caller.tenant.id, id)


@router.patch("/mappings/{id}")
async def change_mapping(engine: TheEngine, caller: TheCaller, id: str, form: MappingChange) -> MappingView:
    return await mappings.change(engine, caller, id, form)
