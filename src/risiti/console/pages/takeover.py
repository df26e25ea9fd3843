"""Moving in from another system: the preview, the work's progress, and switching over or undoing."""

import asyncio

from starlette.responses import Response

from risiti.console import confirming
from risiti.console.inputs import Input
from risiti.console.model_form import Folded, ModelForm
from risiti.console.pages.plans import in_words
from risiti.console.pages.routers import ENCRYPTION
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Conflict
from risiti.features.imports import uploads
from risiti.features.subscriptions.cutoffs import Confirmation
from risiti.features.takeover import ending, sources, store, takeovers
from risiti.features.takeover.forms import Choices, DatabaseTakeover
from risiti.features.takeover.model import NAMES
from risiti.features.takeover.readers import ppp
from risiti.features.takeover.report import by_text
from risiti.infra.spreadsheets import MAX_BYTES

router = Router()

_PATH = "/console/setup/takeover"
_PRICES = Input("prices", "Prices", "For plans that have no usable price, such as Home 10=1500.", "lines")
_PAID_UNTIL = Input("paid_until", "Last paid day", "For subscribers who have no end date.")
_UNPAID = Input("disabled_are_unpaid", "Disabled subscribers are only unpaid", "They get back in by paying.")
_CURRENCY = Input("currency", "Currency", "Leave it empty for your country's.")
_DATABASE = ModelForm(
    DatabaseTakeover,
    Input("source", "System", options={name: NAMES[name] for name in ("phpnuxbill", "daloradius")}),
    *map(Input, ("host", "database", "user")),
    Input("password", "Password", "Risiti only reads this database, and does not keep the password."),
    Input("tls", "Encryption", options=ENCRYPTION),
    Folded(
        Input("port", "Port", "Leave it empty for 3306."),
        *(_PRICES, _PAID_UNTIL, _UNPAID, _CURRENCY),
        Input("time_zone", "Time zone of its end dates", "Such as Africa/Nairobi. Usually left empty."),
    ),
)
_EXPORT = ModelForm(
    Choices,
    Input("file", "Export", "On the router, run /ppp export show-sensitive file=ppp.", "file", required=True),
    _PRICES,
    _PAID_UNTIL,
    Folded(Input("router", "Router", "Its name in Risiti, if you have several."), _UNPAID, _CURRENCY),
)
_SWITCH = ModelForm(Confirmation, Input("at_most", kind="hidden"))
_WORDS = {"by_text": by_text, "in_words": in_words, "sources": NAMES}


@router.page(_PATH, "owner")
async def show(request: ConsoleRequest) -> Response:
    every = await store.every(request.db, request.tenant.id)
    can_switch = {each.state for each in every} - {"switched", "undone"} == {"applied"}
    return request.render(
        "setup/takeover.html",
        latest=every[0] if every else None,
        switch=await ending.foresee_switch(request.engine, request.tenant.id) if can_switch else None,
        database_form=_DATABASE,
        export_form=_EXPORT,
        **_WORDS,
    )


@router.action(f"{_PATH}/database", "owner")
async def preview_database(request: ConsoleRequest) -> Response:
    form = _DATABASE.parse(request)
    old = await sources.read(request.engine, request.tenant, form.source, form, form)
    return await _preview(request, takeovers.Proposal(old=old, choices=form.choices()))


@router.action(f"{_PATH}/export", "owner", MAX_BYTES)
async def preview_export(request: ConsoleRequest) -> Response:
    choices = _EXPORT.parse(request)
    old = await asyncio.to_thread(ppp.read, await request.file(), choices.router)
    return await _preview(request, takeovers.Proposal(old=old, choices=choices))


async def _preview(request: ConsoleRequest, proposal: takeovers.Proposal) -> Response:
    report = await takeovers.preview(request.engine, request.caller, proposal)
    upload = None if report.changes_nothing else await takeovers.hold(request.engine, request.tenant.id, proposal)
    return request.render("setup/takeover_preview.html", report=report, upload=upload, **_WORDS)


@router.action(f"{_PATH}/apply", "owner", uploads.CONFIRMATION_BYTES)
async def apply(request: ConsoleRequest) -> Response:
    await takeovers.start(request.engine, request.caller, request.text("upload"))
    return request.done(to=_PATH)


@router.action(f"{_PATH}/switch", "owner")
async def switch(request: ConsoleRequest) -> Response:
    """The form sends the number that the owner saw, so that no more people are cut off than they agreed to."""
    at_most = _SWITCH.parse(request).at_most or 0
    foreseen = await ending.foresee_switch(request.engine, request.tenant.id)
    if len(foreseen.cut_off) > at_most:
        raise Conflict("More people would be cut off than this page showed. Look at it again.")
    question = confirming.Question(
        "Switch over to Risiti?", "Yes, switch over", foreseen.consequences(), is_harmful=True
    )
    await confirming.ask(request, question)
    await ending.switch(request.engine, request.caller, at_most)
    return request.done("You have switched over.", _PATH)


@router.action(f"{_PATH}/undo", "owner")
async def undo(request: ConsoleRequest) -> Response:
    said = (await ending.foresee_undo(request.engine, request.tenant.id)).consequences()
    await confirming.ask(request, confirming.Question("Undo the take-over?", "Yes, undo it", said, is_harmful=True))
    await ending.start_undo(request.engine, request.caller)
    return request.done(to=_PATH)
