"""Customers in, and receipts and the journal out."""

from datetime import date, datetime, time, timedelta
from typing import Annotated

from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.imports import customers, uploads
from risiti.features.imports.customers import Options
from risiti.features.reports.export import Sheet, export
from risiti.infra.spreadsheets import MAX_BYTES

router = Router()

_PATH = "/console/files"
_IMPORT = ModelForm(
    Options,
    {
        "update": ("Update customers who exist already", "Replaces their name, phone and email."),
        "currency": ("Currency", "For balances that name none. Leave it empty for your country's."),
    },
    without=["dry_run"],
    unfolded=["update"],
)


class _Download(BaseModel):
    sheet: Sheet
    since: date | None = None
    until: Annotated[date, Field(lt=date.max)] | None = None


@router.page(_PATH, "viewer")
async def show(visit: Visit) -> Response:
    return visit.render("files/files.html", form=_IMPORT)


@router.page(f"{_PATH}/export", "viewer")
async def download(visit: Visit) -> Response:
    asked = parse(_Download, {"sheet": "receipts"} | {name: it for name, it in visit.query.items() if it})
    days = asked.since, asked.until and asked.until + timedelta(days=1)  # To a person, the last day is included.
    since, until = (datetime.combine(day, time()) if day else None for day in days)
    return StreamingResponse(
        export(visit.db, visit.tenant, asked.sheet, since, until),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{asked.sheet}.csv"'},
    )


@router.action(f"{_PATH}/customers", "clerk", MAX_BYTES)
async def preview(visit: Visit) -> Response:
    data = await visit.file()
    imported = await customers.run(visit.engine.books, visit.caller, data, _IMPORT.parse(visit, dry_run=True))
    again = {name: visit.text(name) for name in ("update", "currency")}
    if not imported.errors:
        again["upload"] = await uploads.keep(visit.engine, visit.tenant.id, data)
    return visit.render("files/customers_preview.html", imported=imported, again=again)


@router.action(f"{_PATH}/customers/confirm", "clerk", uploads.CONFIRMATION_BYTES)
async def confirm(visit: Visit) -> Response:
    data = await uploads.read(visit.engine, visit.tenant.id, visit.text("upload"))
    done = await customers.run(visit.engine.books, visit.caller, data, _IMPORT.parse(visit))
    await uploads.drop(visit.engine, visit.tenant.id, visit.text("upload"))
    return visit.done(f"Imported: {done.created:,} new, {done.updated:,} updated.")
