from typing import Any

from pydantic import create_model
from starlette.responses import Response

from risiti.common.errors import NotFound
from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.connections import checkup
from risiti.rails.bank.mapping import PRESETS
from risiti.rails.rail import Rail
from risiti.rails.registry import RAILS
from risiti.tenants.connections import ConnectionChange, NewConnection

router = Router()

_PATH = "/console/setup/connections"
_SAYS: dict[str, str | tuple[str, str]] = {
    "name": ("Name", "What staff and payers see."),
    "books_from": ("Start of the books", "Money from before this is noted and not credited."),
    "shared": ("Other systems take payments here too", "Their money is then booked without a review."),
}
_SETTINGS = ModelForm(ConnectionChange, _SAYS, without=("credentials", "base_url", "enabled"))
_BANKS = {name: name.upper() for name in PRESETS} | {"coop": "Co-operative Bank", "equity": "Equity"}
# Optional, but what most people with a till or a bank need.
_USUAL = ("passkey", "till_number", "store_number", "preset", "username", "password", "secret_key")


def _form(request: ConsoleRequest, provider: str, *, is_new: bool) -> ModelForm[Any]:
    if provider not in RAILS:
        raise NotFound("provider", provider)
    kind = RAILS[provider].credentials_form
    model = create_model("Connection", __base__=ConnectionChange, credentials=(kind, ...))
    without = {"enabled", *(("base_url",) if request.tenant.live else ()), *(() if is_new else _SAYS)}
    says = {"name": _SAYS["name"], "credentials.preset": ("Bank", "For any other, give a mapping under More settings.")}
    for name, _ in sorted(kind.model_fields.items(), key=lambda each: not each[1].is_required()):
        says.setdefault(f"credentials.{name}", "")
    says |= _SAYS | {"base_url": ("Simulator's URL", "For testing: it is called in place of the provider.")}
    unfolded = ["name", *(f"credentials.{name}" for name in _USUAL)]
    return ModelForm(model, says, {"credentials.preset": _BANKS}, without, unfolded)


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    page = await request.engine.connections.find(request.tenant, request.paging)
    return request.render("setup/connections.html", page=page, rails=RAILS)


@router.page(_PATH + "/new/{provider}", "owner")
async def new(request: ConsoleRequest, provider: str) -> Response:
    return request.render(
        "setup/form.html",
        form=_form(request, provider, is_new=True),
        title=f"Connect {RAILS[provider].title}",
        lead="Secrets are stored encrypted, and never shown again.",
        back=(_PATH, "Connections"),
        stored=None,
    )


@router.action(_PATH + "/new/{provider}", "owner")
async def create(request: ConsoleRequest, provider: str) -> Response:
    values = _form(request, provider, is_new=True).values(request)
    made = await request.engine.connections.create(
        request.caller, parse(NewConnection, values | {"provider": provider})
    )
    return request.done("Saved. Two steps are left.", f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    view = await request.engine.connections.view(request.tenant, id)
    rail = RAILS[view.provider]
    if view.secret_lost:
        credentials = rail.credentials_form.model_construct()  # Its defaults alone.
    else:
        credentials = (await request.engine.connections.get(request.tenant, id)).rail.credentials
    return request.render(
        "setup/connection.html",
        connection=view,
        provider=rail.title,
        registers=rail.register is not Rail.register,
        settings=_SETTINGS,
        credentials=_form(request, view.provider, is_new=False),
        stored=view.model_dump() | {"credentials": credentials.model_dump(mode="json")},  # With secrets masked.
    )


async def _change(request: ConsoleRequest, id: str, values: dict[str, Any]) -> Response:
    await request.engine.connections.change(request.caller, id, parse(ConnectionChange, values))
    return request.done("Saved.")


@router.action(_PATH + "/{id}/settings", "owner")
async def change_settings(request: ConsoleRequest, id: str) -> Response:
    return await _change(request, id, _SETTINGS.values(request, editing=True))


@router.action(_PATH + "/{id}/credentials", "owner")
async def change_credentials(request: ConsoleRequest, id: str) -> Response:
    view = await request.engine.connections.view(request.tenant, id)
    return await _change(request, id, _form(request, view.provider, is_new=False).values(request, editing=True))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    return await _change(request, id, {"enabled": bool(request.text("enabled"))})


@router.action(_PATH + "/{id}/check", "owner")
async def check(request: ConsoleRequest, id: str) -> Response:
    return request.render(
        "setup/findings.html", findings=(await checkup.check(request.engine, request.caller, id)).findings
    )


@router.action(_PATH + "/{id}/register", "owner")
async def register(request: ConsoleRequest, id: str) -> Response:
    return request.done((await checkup.register(request.engine, request.caller, id)).message)
