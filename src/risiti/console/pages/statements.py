from starlette.datastructures import UploadFile
from starlette.responses import Response

from risiti.console import confirming, questions
from risiti.console.inputs import Input, schemas_of
from risiti.console.model_form import Folded, ModelForm, upload
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Invalid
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
_USUAL_INPUTS = (
    Input("name", "Name", "Such as the bank's."),
    Input("currency", "Currency", "Such as KES, for rows that name none."),
    Input("columns.date", "Date column"),
    Input("columns.details", "Details column"),
    Input("columns.id", "Reference column", "The provider's own id for each row."),
    Input("columns.amount", "Amount column", "Negative for money out. Or name the next two."),
    Input("columns.paid_in", "Paid-in column"),
    Input("columns.withdrawn", "Withdrawn column"),
    Input("columns.balance", "Balance column"),
)
_RARE_INPUTS = [Input(path) for path in schemas_of(NewMapping) if path not in {each.path for each in _USUAL_INPUTS}]
_MAPPING = ModelForm(NewMapping, *_USUAL_INPUTS, Folded(*_RARE_INPUTS))


async def _form(request: ConsoleRequest) -> ModelForm[StatementImport]:
    connections = (await request.engine.connections.find(request.tenant, _EVERY)).data
    saved = (await mappings.find(request.db, request.tenant.id, _EVERY)).data
    connection_names = {each.id: each.name for each in reversed(connections)}
    mapping_names = {each.id: each.name for each in saved if each.enabled}
    return ModelForm(
        StatementImport,
        upload("Statement"),
        Input("connection", "Connection", "Whose statement it is.", options=connection_names),
        Input("mapping", "Mapping", "A statement from the M-Pesa portal needs none.", options=mapping_names),
        Folded(
            Input("exported_at", "When it was exported", "For a file that does not say.", html={"step": None}),
            Input("since", "Credit money from", "Only to take in money from before the connection was added."),
        ),
    )


@router.page(_PATH, "clerk")
async def upload_form(request: ConsoleRequest) -> Response:
    saved = await mappings.find(request.db, request.tenant.id, _EVERY)
    return request.render("files/statements.html", form=await _form(request), mappings=saved.data)


@router.action(_PATH, "clerk", MAX_BYTES)
async def preview(request: ConsoleRequest) -> Response:
    data, file = await request.file(), request.form["file"]
    filename = file.filename if isinstance(file, UploadFile) else None
    asked = await _form(request)
    form = asked.parse(request, filename=filename or None, dry_run=True)
    try:
        report = await import_statement(request.engine, request.caller, form, data)
    except Invalid as error:
        if not form.mapping and error.problems[0][0] == "mapping":  # The refusal tells API users what to call.
            raise Invalid("mapping", "is needed for this connection. Make one on this page first.") from None
        raise
    again = asked.as_typed(request)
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
    stored = (await mappings.get(request.db, request.tenant.id, id)).model_dump()
    await mappings.change(request.engine, request.caller, id, _MAPPING.parse_edit(request, MappingChange, stored))
    return request.done("The mapping is saved.", _PATH)


@router.action(_MAPPINGS + "/{id}/switch", "clerk")
async def switch_mapping(request: ConsoleRequest, id: str) -> Response:
    if not request.text("enabled"):
        await confirming.ask(request, await questions.disable_mapping(request, id))
    await mappings.change(request.engine, request.caller, id, MappingChange(enabled=bool(request.text("enabled"))))
    return request.done("Saved.")
