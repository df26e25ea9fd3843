from dataclasses import replace
from typing import Any

from starlette.responses import Response

from risiti.console import attention, confirming, questions
from risiti.console.inputs import Input, schemas_of
from risiti.console.model_form import Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Conflict, NotFound
from risiti.features.connections import checkup, registration
from risiti.features.trials import store as trials
from risiti.rails.bank.mapping import PRESETS
from risiti.rails.registry import RAILS
from risiti.tenants.connections import ConnectionChange, ConnectionView, NewConnection

router = Router()

_PATH = "/console/setup/connections"
_NAME = Input("name", "Name", "What staff and payers see.")
_BOOKKEEPING = (
    Input("books_from", "Start of the books", "Money from before this is noted and not credited."),
    Input("shared", "Other systems take payments here too", "Their money is then booked without a review."),
)
_SIMULATOR = Input("base_url", "Simulator's URL", "For testing: it is called in place of the provider.")
_SETTINGS = ModelForm(ConnectionChange, replace(_NAME, required=True), *_BOOKKEEPING)
_BANKS = {name: name.upper() for name in PRESETS} | {"coop": "Co-operative Bank", "equity": "Equity"}
_BANK = Input("credentials.preset", "Bank", "For any other, give a mapping under More settings.", options=_BANKS)
_BANK_ADVICE = {
    "coop": "Give the username and password that you agreed with the bank, or else the token. ",
    "other": "A developer describes the bank's notices in a mapping, under More settings. ",
}
# Optional, but what most people with a till or a bank need.
_USUAL = ("passkey", "till_number", "store_number", "username", "password", "secret_key")


def _credentials(provider: str, preset: str | None) -> tuple[list[Input], list[Input]]:
    """Those that are asked for at once, and those that are folded away."""
    schemas = schemas_of(RAILS[provider].credentials_form)
    required = [name for name, schema in schemas.items() if schema["required"]]
    optional = [name for name in schemas if name not in required and name != "preset"]
    usual = [name for name in optional if name in _USUAL]
    if preset in PRESETS:
        bank = PRESETS[preset]
        usual, optional = bank.needs, [name for name in optional if bank.has_use_for(name)]
        required += [name for name in usual if bank.insists_on(name)]
    first = [Input(f"credentials.{name}", required=name in required) for name in dict.fromkeys(required + usual)]
    folded = [Input(f"credentials.{name}") for name in optional if name not in usual]
    return [_BANK, *first] if "preset" in schemas and preset not in PRESETS else first, folded


def _form(request: ConsoleRequest, provider: str, preset: str | None, *, is_new: bool) -> ModelForm[NewConnection]:
    if provider not in RAILS:
        raise NotFound("provider", provider)
    first, folded = _credentials(provider, preset if provider == "bank" else None)
    return ModelForm(
        NewConnection,
        *([_NAME] if is_new else []),
        *first,
        Folded(*folded, *(_BOOKKEEPING if is_new else []), *([] if request.tenant.live else [_SIMULATOR])),
        nested={"credentials": RAILS[provider].credentials_form},
    )


async def _stored(request: ConsoleRequest, view: ConnectionView) -> dict[str, Any]:
    if view.secret_lost:
        credentials = RAILS[view.provider].credentials_form.model_construct()  # Its defaults alone.
    else:
        credentials = (await request.engine.connections.get(request.tenant, view.id)).rail.credentials
    return view.model_dump() | {"credentials": credentials.model_dump(mode="json")}  # With secrets masked.


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    page = await request.engine.connections.find(request.tenant, request.paging)
    return request.render("setup/connections.html", page=page, rails=RAILS, needs=await attention.needs(request))


@router.page(_PATH + "/new/{provider}", "owner")
async def new(request: ConsoleRequest, provider: str) -> Response:
    bank = request.query.get("bank", "")
    if provider == "bank" and not bank:
        return request.render("setup/banks.html", banks=_BANKS)
    return request.render(
        "setup/form.html",
        form=_form(request, provider, bank, is_new=True),
        title=f"Connect {_BANKS.get(bank, RAILS[provider].title)}",
        lead=_BANK_ADVICE.get(bank, "") + "Secrets are stored encrypted, and never shown again.",
        back=(_PATH, "Connections"),
        stored=None,
    )


@router.action(_PATH + "/new/{provider}", "owner")
async def create(request: ConsoleRequest, provider: str) -> Response:
    bank = request.query.get("bank")
    form = _form(request, provider, bank, is_new=True).parse(request, provider=provider)
    if bank in PRESETS:
        form.credentials["preset"] = bank
    if earlier := await request.engine.connections.to_same_account(request.tenant, form):
        await confirming.ask(request, questions.connect_again(earlier))
    made = await request.engine.connections.create(request.caller, form)
    return request.done("Saved. Two steps are left.", f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    view = await request.engine.connections.view(request.tenant, id)
    rail, stored = RAILS[view.provider], await _stored(request, view)
    return request.render(
        "setup/connection.html",
        connection=view,
        needs=await attention.needs(request),
        provider=rail.title,
        registers=rail.registration == "by_call",
        registered=None if view.secret_lost else await registration.get(request.engine, request.tenant, id),
        last_trial=await trials.last_id(request.db, request.tenant.id, id),
        settings=_SETTINGS,
        credentials=_form(request, view.provider, stored["credentials"].get("preset"), is_new=False),
        stored=stored,
    )


async def _change(request: ConsoleRequest, id: str, change: ConnectionChange) -> Response:
    await request.engine.connections.change(request.caller, id, change)
    return request.done("Saved.")


@router.action(_PATH + "/{id}/settings", "owner")
async def change_settings(request: ConsoleRequest, id: str) -> Response:
    stored = (await request.engine.connections.view(request.tenant, id)).model_dump()
    return await _change(request, id, _SETTINGS.parse_edit(request, ConnectionChange, stored))


@router.action(_PATH + "/{id}/credentials", "owner")
async def change_credentials(request: ConsoleRequest, id: str) -> Response:
    stored = await _stored(request, await request.engine.connections.view(request.tenant, id))
    form = _form(request, stored["provider"], stored["credentials"].get("preset"), is_new=False)
    change = form.parse_edit(request, ConnectionChange, stored)
    if not stored["secret_lost"]:
        question = questions.replace_credentials(stored["name"], change.credentials)
        await confirming.ask(request, question, lambda engine: engine.connections.change(request.caller, id, change))
    return await _change(request, id, change)


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    enabled = bool(request.text("enabled"))
    if question := await (questions.enable_connection if enabled else questions.disable_connection)(request, id):
        await confirming.ask(request, question)
    return await _change(request, id, ConnectionChange(enabled=enabled))


@router.action(_PATH + "/{id}/check", "owner")
async def check(request: ConsoleRequest, id: str) -> Response:
    return request.render(
        "setup/findings.html",
        findings=(await checkup.check(request.engine, request.caller, id)).findings,
        needs=await attention.needs(request),
        subject=id,
    )


@router.action(_PATH + "/{id}/register", "owner")
async def register(request: ConsoleRequest, id: str) -> Response:
    message = (await registration.register(request.engine, request.caller, id)).message
    if (await registration.get(request.engine, request.tenant, id)).status in ("unregistered", "outdated"):
        raise Conflict(message)  # Only its listing was registered, which is no all-clear.
    return request.done(message)
