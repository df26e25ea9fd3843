from starlette.datastructures import UploadFile
from starlette.responses import Response

from risiti.common.errors import Invalid
from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.imports import uploads
from risiti.features.reconciliation.statements import mappings
from risiti.features.reconciliation.statements.importing import StatementImport, import_statement
from risiti.features.reconciliation.statements.mappings import MappingChange, NewMapping
from risiti.infra.db import Paging
from risiti.infra.spreadsheets import MAX_BYTES

router = Router()

_PATH = "/console/statements"
_MAPPINGS = f"{_PATH}/mappings"
_EVERY = Paging(500)
_MAPPING = ModelForm(
    NewMapping,
    {
        "name": ("Name", "Such as the bank's."),
        "currency": ("Currency", "Such as KES, for rows that name none."),
        "columns.date": "Date column",
        "columns.details": "Details column",
        "columns.id": ("Reference column", "The provider's own id for each row."),
        "columns.amount": ("Amount column", "Negative for money out. Or name the next two."),
        "columns.paid_in": ("Paid-in column", ""),
        "columns.withdrawn": "Withdrawn column",
        "columns.balance": "Balance column",
    },
    unfolded=[f"columns.{name}" for name in ("details", "id", "amount", "paid_in", "withdrawn", "balance")],
)


async def _form(request: ConsoleRequest) -> ModelForm[StatementImport]:
    connections = (await request.engine.connections.find(request.tenant, _EVERY)).data
    saved = (await mappings.find(request.db, request.tenant.id, _EVERY)).data
    says = {
        "connection": ("Connection", "Whose statement it is."),
        "mapping": ("Mapping", "A statement from the M-Pesa portal needs none."),
        "since": ("Credit money from", "Only to take in money from before the connection was added."),
    }
    options = {
        "connection": {each.id: each.name for each in reversed(connections)},
        "mapping": {each.id: each.name for each in saved if each.enabled},
    }
    return ModelForm(StatementImport, says, options, without=("dry_run", "filename"), unfolded=["mapping"])


@router.page(_PATH, "clerk")
async def upload_form(request: ConsoleRequest) -> Response:
    saved = await mappings.find(request.db, request.tenant.id, _EVERY)
    return request.render("files/statements.html", form=await _form(request), mappings=saved.data)


@router.action(_PATH, "clerk", MAX_BYTES)
async def preview(request: ConsoleRequest) -> Response:
    data, upload = await request.file(), request.form["file"]
    filename = upload.filename if isinstance(upload, UploadFile) else None
    form = (await _form(request)).parse(request, filename=filename or None, dry_run=True)
    try:
        report = await import_statement(request.engine, request.caller, form, data)
    except Invalid as error:
        if not form.mapping and error.problems[0][0] == "mapping":  # Its remedy is the API's.
            raise Invalid("mapping", "is needed for this connection. Make one on this page first.") from None
        raise
    again = {name: request.text(name) for name in ("connection", "mapping", "since")}
    again |= {"filename": form.filename or "", "upload": await uploads.keep(request.engine, request.tenant.id, data)}
    return request.render("files/statement_preview.html", report=report, again=again)


@router.action(f"{_PATH}/confirm", "clerk", uploads.CONFIRMATION_BYTES)
async def confirm(request: ConsoleRequest) -> Response:
    data = await uploads.read(request.engine, request.tenant.id, request.text("upload"))
    form = (await _form(request)).parse(request, filename=request.text("filename") or None)
    report = await import_statement(request.engine, request.caller, form, data)
    await uploads.drop(request.engine, request.tenant.id, request.text("upload"))
    return request.done("The statement is imported.", f"/console/reports/{report.id}")


def _mapping_page(request: ConsoleRequest, title: str, stored: dict[str, object] | None) -> Response:
    lead = "Type each column's heading as the file has it."
    back = _PATH, "Statements"
    return request.render("setup/form.html", title=title, lead=lead, back=back, form=_MAPPING, stored=stored)


@router.page(f"{_MAPPINGS}/new", "clerk")
async def new_mapping(request: ConsoleRequest) -> Response:
    return _mapping_page(request, "New mapping", None)


@router.action(f"{_MAPPINGS}/new", "clerk")
async def create_mapping(request: ConsoleRequest) -> Response:
    await mappings.create(request.engine, request.caller, _MAPPING.parse(request))
    return request.done("The mapping is saved.", _PATH)


@router.page(_MAPPINGS + "/{id}", "clerk")
async def show_mapping(request: ConsoleRequest, id: str) -> Response:
    mapping = await mappings.get(request.db, request.tenant.id, id)
    return _mapping_page(request, mapping.name, mapping.model_dump())


@router.action(_MAPPINGS + "/{id}", "clerk")
async def change_mapping(request: ConsoleRequest, id: str) -> Response:
    await mappings.get(request.db, request.tenant.id, id)
    await mappings.change(
        request.engine, request.caller, id, parse(MappingChange, _MAPPING.values(request, editing=True))
    )
    return request.done("The mapping is saved.", _PATH)


@router.action(_MAPPINGS + "/{id}/switch", "clerk")
async def switch_mapping(request: ConsoleRequest, id: str) -> Response:
    await mappings.change(request.engine, request.caller, id, MappingChange(enabled=bool(request.text("enabled"))))
    return request.done("Saved.")
