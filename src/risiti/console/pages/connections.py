from typing import Any

from pydantic import create_model
from starlette.responses import Response

from risiti.common.errors import NotFound
from risiti.common.fields import parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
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


def _form(visit: Visit, provider: str, *, is_new: bool) -> ModelForm[Any]:
    if provider not in RAILS:
        raise NotFound("provider", provider)
    kind = RAILS[provider].credentials_form
    model = create_model("Connection", __base__=ConnectionChange, credentials=(kind, ...))
    without = {"enabled", *(("base_url",) if visit.tenant.live else ()), *(() if is_new else _SAYS)}
    says = {"name": _SAYS["name"], "credentials.preset": ("Bank", "For any other, give a mapping under More settings.")}
    for name, _ in sorted(kind.model_fields.items(), key=lambda each: not each[1].is_required()):
        says.setdefault(f"credentials.{name}", "")
    says |= _SAYS | {"base_url": ("Simulator's URL", "For testing: it is called in place of the provider.")}
    unfolded = ["name", *(f"credentials.{name}" for name in _USUAL)]
    return ModelForm(model, says, {"credentials.preset": _BANKS}, without, unfolded)


@router.page(_PATH, "owner")
async def listing(visit: Visit) -> Response:
    page = await visit.engine.connections.find(visit.tenant, visit.paging)
    return visit.render("setup/connections.html", page=page, rails=RAILS)


@router.page(_PATH + "/new/{provider}", "owner")
async def new(visit: Visit, provider: str) -> Response:
    return visit.render(
        "setup/form.html",
        form=_form(visit, provider, is_new=True),
        title=f"Connect {RAILS[provider].title}",
        lead="Secrets are stored encrypted, and never shown again.",
        back=(_PATH, "Connections"),
        stored=None,
    )


@router.action(_PATH + "/new/{provider}", "owner")
async def create(visit: Visit, provider: str) -> Response:
    values = _form(visit, provider, is_new=True).values(visit)
    made = await visit.engine.connections.create(visit.caller, parse(NewConnection, values | {"provider": provider}))
    return visit.done("Saved. Two steps are left.", f"{_PATH}/{made.id}")


@router.page(_PATH + "/{id}", "owner")
async def show(visit: Visit, id: str) -> Response:
    view = await visit.engine.connections.view(visit.tenant, id)
    rail = RAILS[view.provider]
    if view.secret_lost:
        credentials = rail.credentials_form.model_construct()  # Its defaults alone.
    else:
        credentials = (await visit.engine.connections.get(visit.tenant, id)).rail.credentials
    return visit.render(
        "setup/connection.html",
        connection=view,
        provider=rail.title,
        registers=rail.register is not Rail.register,
        settings=_SETTINGS,
        credentials=_form(visit, view.provider, is_new=False),
        stored=view.model_dump() | {"credentials": credentials.model_dump(mode="json")},  # With secrets masked.
    )


async def _change(visit: Visit, id: str, values: dict[str, Any]) -> Response:
    await visit.engine.connections.change(visit.caller, id, parse(ConnectionChange, values))
    return visit.done("Saved.")


@router.action(_PATH + "/{id}/settings", "owner")
async def change_settings(visit: Visit, id: str) -> Response:
    return await _change(visit, id, _SETTINGS.values(visit, editing=True))


@router.action(_PATH + "/{id}/credentials", "owner")
async def change_credentials(visit: Visit, id: str) -> Response:
    view = await visit.engine.connections.view(visit.tenant, id)
    return await _change(visit, id, _form(visit, view.provider, is_new=False).values(visit, editing=True))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(visit: Visit, id: str) -> Response:
    return await _change(visit, id, {"enabled": bool(visit.text("enabled"))})


@router.action(_PATH + "/{id}/check", "owner")
async def check(visit: Visit, id: str) -> Response:
    return visit.render("setup/findings.html", findings=(await checkup.check(visit.engine, visit.caller, id)).findings)


@router.action(_PATH + "/{id}/register", "owner")
async def register(visit: Visit, id: str) -> Response:
    return visit.done((await checkup.register(visit.engine, visit.caller, id)).message)
