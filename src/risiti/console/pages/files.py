"""The page that starts an import of customers, and exports receipts and the journal."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.pages.accounts import as_file
from risiti.console.pages.imports import UPLOAD
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.reports.export import export
from risiti.infra.spreadsheets.writing import Format

router = Router()

_PATH = "/console/files"


class _Download(BaseModel):
    sheet: Literal["receipts", "journal"] = "receipts"
    since: date | None = None
    until: Annotated[date, Field(lt=date.max)] | None = None
    format: Format = "csv"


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
    Input("format", "File", options={"csv": "CSV", "xlsx": "Excel"}),
)


@router.page(_PATH, "viewer")
async def show(request: ConsoleRequest) -> Response:
    return request.render("files/files.html", form=UPLOAD, export_form=_EXPORT)


@router.page(f"{_PATH}/export", "viewer")
async def download(request: ConsoleRequest) -> Response:
    asked = _EXPORT.parse(request)
    days = asked.since, asked.until and asked.until + timedelta(days=1)  # To a person, the last day is included.
    since, until = (datetime.combine(day, time()) if day else None for day in days)
    return as_file(request, await export(request.engine, request.tenant, asked.sheet, since, until), asked.format)
