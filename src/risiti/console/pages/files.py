"""Imports customers, and exports receipts and the journal."""

from datetime import date, datetime, time, timedelta
from typing import Annotated

from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from risiti.console.inputs import Input
from risiti.console.model_form import Folded, ModelForm, upload
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.imports import customers, uploads
from risiti.features.imports.customers import Options
from risiti.features.reports.export import Sheet, export
from risiti.infra.spreadsheets import MAX_BYTES

router = Router()

_PATH = "/console/files"
_IMPORT = ModelForm(
    Options,
    upload("Customers"),
    Input("update", "Update customers who exist already", "Replaces their name, phone and email."),
    Folded(Input("currency", "Currency", "For balances that name none. Leave it empty for your country's.")),
)


class _Download(BaseModel):
    sheet: Sheet = "receipts"
    since: date | None = None
    until: Annotated[date, Field(lt=date.max)] | None = None


_EXPORT = ModelForm(
    _Download,
    Input(
        "sheet",
        "What",
        "Receipts are movements of money. The journal has every ledger line.",
        options={"receipts": "Receipts", "journal": "Journal"},
    ),
    Input("since", "First day"),
    Input("until", "Last day"),
)


@router.page(_PATH, "viewer")
async def show(request: ConsoleRequest) -> Response:
    return request.render("files/files.html", form=_IMPORT, export_form=_EXPORT)


@router.page(f"{_PATH}/export", "viewer")
async def download(request: ConsoleRequest) -> Response:
    asked = _EXPORT.parse(request)
    days = asked.since, asked.until and asked.until + timedelta(days=1)  # To a person, the last day is included.
    since, until = (datetime.combine(day, time()) if day else None for day in days)
    return StreamingResponse(
        export(request.db, request.tenant, asked.sheet, since, until),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{asked.sheet}.csv"'},
    )


@router.action(f"{_PATH}/customers", "clerk", MAX_BYTES)
async def preview(request: ConsoleRequest) -> Response:
    data = await request.file()
    imported = await customers.run(request.engine, request.caller, data, _IMPORT.parse(request, dry_run=True))
    again = _IMPORT.as_typed(request)
    if not imported.errors:
        again["upload"] = await uploads.keep(request.engine, request.tenant.id, data)
    return request.render("files/customers_preview.html", imported=imported, again=again)


@router.action(f"{_PATH}/customers/confirm", "clerk", uploads.CONFIRMATION_BYTES)
async def confirm(request: ConsoleRequest) -> Response:
    data = await uploads.read(request.engine, request.tenant.id, request.text("upload"))
    done = await customers.run(request.engine, request.caller, data, _IMPORT.parse(request))
    await uploads.drop(request.engine, request.tenant.id, request.text("upload"))
    return request.done(f"Imported: {done.created:,} new, {done.updated:,} updated.")
