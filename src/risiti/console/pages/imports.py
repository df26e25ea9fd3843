"""Imports customers: the file, which of its columns is which, a preview, and the confirmation."""

import asyncio
from collections.abc import Sequence

from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import Folded, Group, ModelForm, upload
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Invalid
from risiti.features.imports import columns, customers, uploads
from risiti.features.imports.customers import Options
from risiti.infra.spreadsheets import MAX_BYTES, BadFile

router = Router()

_PATH = "/console/files/customers"
_LABELS = {
    "account_number": "Account number",
    "name": "Name",
    "phone": "Phone",
    "email": "Email",
    "opening_balance": "Opening balance",
    "currency": "Currency of the balance",
    "metadata": "Metadata, as JSON",
    "plan": "Plan",
    "paid_until": "Paid until",
    "login": "Login on the router",
    "password": "Password on the router",
    "status": "Status",
    "tags": "Tags",
}
_UPDATE = Input(
    "update",
    "Update customers who exist already",
    "Replaces their name, phone, email and metadata, and a password that the file has.",
)
_CURRENCY = Input("currency", "Currency", "For balances that name none. Leave it empty for your country's.")
_ORDERS = {"": "As the file shows", "day_first": "Day first: 31/01", "month_first": "Month first: 01/31"}
_TEXTS = {"": "Once a provider is connected", "true": "Only once I switch over", "false": "At once"}
_MAY_BE_EMPTY = {"required": None}

UPLOAD = ModelForm(Options, upload("Customers"), _UPDATE, Folded(_CURRENCY))


def _settings(headings: Sequence[str] = ()) -> ModelForm[Options]:
    choices = {columns.NOT_READ: "Not in this file"} | {each: each for each in headings if any(map(str.isalnum, each))}
    return ModelForm(
        Options,
        Group(
            "columns",
            *(Input(f"{name}_column", label, options=choices, required=True) for name, label in _LABELS.items()),
        ),
        Input("debts_are_positive", "The balances are what customers owe", "Otherwise a debt is negative."),
        Input("active_until", "Active until", "The last paid day of active subscribers who have no end date."),
        Input("date_order", "Dates", options=_ORDERS, required=True, html=_MAY_BE_EMPTY),
        Input("quiet", "New subscribers get texts", kind="select", options=_TEXTS, required=True, html=_MAY_BE_EMPTY),
        _UPDATE,
        _CURRENCY,
    )


async def _preview(request: ConsoleRequest, data: bytes, upload_id: str | None) -> Response:
    """A file that is no table is refused. One whose columns are unclear gets the form that says which is which."""
    headings, guessed = await asyncio.to_thread(columns.look, data)
    form, imported, problem = _settings(headings), None, None
    try:
        imported = await customers.run(request.engine, request.caller, data, form.parse(request, dry_run=True))
    except (BadFile, Invalid) as error:
        if not upload_id and (error.code != "no-headings" or len(headings) < 2):
            raise
        # The first time, the page's heading says enough.
        problem = error.detail if upload_id else None
    typed = form.as_typed(request)
    read_as = {f"{name}_column": heading for name, heading in (imported.columns if imported else guessed).items()}
    return request.render(
        "files/customers_preview.html",
        imported=imported,
        problem=problem,
        form=form,
        initial=read_as | typed,
        typed=typed,
        upload={"upload": upload_id or await uploads.keep(request.engine, request.tenant.id, data)},
    )


@router.action(_PATH, "clerk", MAX_BYTES)
async def preview(request: ConsoleRequest) -> Response:
    return await _preview(request, await request.file(), None)


@router.action(f"{_PATH}/columns", "clerk", uploads.CONFIRMATION_BYTES)
async def preview_again(request: ConsoleRequest) -> Response:
    upload_id = request.text("upload")
    return await _preview(request, await uploads.read(request.engine, request.tenant.id, upload_id), upload_id)


@router.action(f"{_PATH}/confirm", "clerk", uploads.CONFIRMATION_BYTES)
async def confirm(request: ConsoleRequest) -> Response:
    data = await uploads.read(request.engine, request.tenant.id, request.text("upload"))
    done = await customers.run(request.engine, request.caller, data, _settings().parse(request))
    await uploads.drop(request.engine, request.tenant.id, request.text("upload"))
    said = f"Imported: {done.created:,} new, {done.updated:,} updated."
    if done.passwords:
        said += f" Passwords set: {done.passwords:,}."
    return request.done(said, "/console/subscribers" if done.quiet else None)
