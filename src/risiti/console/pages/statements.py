from starlette.datastructures import UploadFile
from starlette.responses import Response

from risiti.common.errors import Invalid
from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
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


async def _form(visit: Visit) -> ModelForm[StatementImport]:
    connections = (await visit.engine.connections.find(visit.tenant, _EVERY)).data
    saved = (await mappings.find(visit.db, visit.tenant.id, _EVERY)).data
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
async def upload_form(visit: Visit) -> Response:
    saved = await mappings.find(visit.db, visit.tenant.id, _EVERY)
    return visit.render("files/statements.html", form=await _form(visit), mappings=saved.data)


@router.action(_PATH, "clerk", MAX_BYTES)
async def preview(visit: Visit) -> Response:
    data, upload = await visit.file(), visit.form["file"]
    filename = upload.filename if isinstance(upload, UploadFile) else None
    form = (await _form(visit)).parse(visit, filename=filename or None, dry_run=True)
    try:
        report = await import_statement(visit.engine, visit.caller, form, data)
    except Invalid as error:
        if not form.mapping and error.problems[0][0] == "mapping":  # Its remedy is the API's.
            raise Invalid("mapping", "is needed for this connection. Make one on this page first.") from None
        raise
    again = {name: visit.text(name) for name in ("connection", "mapping", "since")}
    again |= {"filename": form.filename or "", "upload": await uploads.keep(visit.engine, visit.tenant.id, data)}
    return visit.render("files/statement_preview.html", report=report, again=again)


@router.action(f"{_PATH}/confirm", "clerk", uploads.CONFIRMATION_BYTES)
async def confirm(visit: Visit) -> Response:
    data = await uploads.read(visit.engine, visit.tenant.id, visit.text("upload"))
    form = (await _form(visit)).parse(visit, filename=visit.text("filename") or None)
    report = await import_statement(visit.engine, visit.caller, form, data)
    await uploads.drop(visit.engine, visit.tenant.id, visit.text("upload"))
    return visit.done("The statement is imported.", f"/console/reports/{report.id}")


def _mapping_page(visit: Visit, title: str, stored: dict[str, object] | None) -> Response:
    lead = "Type each column's heading as the file has it."
    back = _PATH, "Statements"
    return visit.render("setup/form.html", title=title, lead=lead, back=back, form=_MAPPING, stored=stored)


@router.page(f"{_MAPPINGS}/new", "clerk")
async def new_mapping(visit: Visit) -> Response:
    return _mapping_page(visit, "New mapping", None)


@router.action(f"{_MAPPINGS}/new", "clerk")
async def create_mapping(visit: Visit) -> Response:
    await mappings.create(visit.engine, visit.caller, _MAPPING.parse(visit))
    return visit.done("The mapping is saved.", _PATH)


@router.page(_MAPPINGS + "/{id}", "clerk")
async def show_mapping(visit: Visit, id: str) -> Response:
    mapping = await mappings.get(visit.db, visit.tenant.id, id)
    return _mapping_page(visit, mapping.name, mapping.model_dump())


@router.action(_MAPPINGS + "/{id}", "clerk")
async def change_mapping(visit: Visit, id: str) -> Response:
    await mappings.get(visit.db, visit.tenant.id, id)
    await mappings.change(visit.engine, visit.caller, id, parse(MappingChange, _MAPPING.values(visit, editing=True)))
    return visit.done("The mapping is saved.", _PATH)


@router.action(_MAPPINGS + "/{id}/switch", "clerk")
async def switch_mapping(visit: Visit, id: str) -> Response:
    await mappings.change(visit.engine, visit.caller, id, MappingChange(enabled=bool(visit.text("enabled"))))
    return visit.done("Saved.")
