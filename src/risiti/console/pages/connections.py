from starlette.responses import Response

from risiti.console.inputs import Input, schemas_of
from risiti.console.model_form import Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import NotFound
from risiti.features.connections import checkup
from risiti.rails.bank.mapping import PRESETS
from risiti.rails.rail import Rail
from risiti.rails.registry import RAILS
from risiti.tenants.connections import ConnectionChange, NewConnection

router = Router()

_PATH = "/console/setup/connections"
_NAME = Input("name", "Name", "What staff and payers see.")
_BOOKKEEPING = (
    Input("books_from", "Start of the books", "Money from before this is noted and not credited."),
    Input("shared", "Other systems take payments here too", "Their money is then booked without a review."),
)
_SIMULATOR = Input("base_url", "Simulator's URL", "For testing: it is called in place of the provider.")
_SETTINGS = ModelForm(ConnectionChange, _NAME, *_BOOKKEEPING)
_BANKS = {name: name.upper() for name in PRESETS} | {"coop": "Co-operative Bank", "equity": "Equity"}
_BANK = Input("credentials.preset", "Bank", "For any other, give a mapping under More settings.", options=_BANKS)
# Optional, but what most people with a till or a bank need.
_USUAL = ("passkey", "till_number", "store_number", "preset", "username", "password", "secret_key")


def _form(request: ConsoleRequest, provider: str, *, is_new: bool) -> ModelForm[NewConnection]:
    if provider not in RAILS:
        raise NotFound("provider", provider)
    kind = RAILS[provider].credentials_form
    schemas = schemas_of(kind, "credentials.")
    required = [path for path, schema in schemas.items() if schema["required"]]
    optional = [path for path in schemas if path not in required and path != _BANK.path]
    usual = [path for path in optional if path.removeprefix("credentials.") in _USUAL]
    return ModelForm(
        NewConnection,
        *([_NAME] if is_new else []),
        *([_BANK] if _BANK.path in schemas else []),
        *map(Input, required + usual),
        Folded(
            *(Input(path) for path in optional if path not in usual),
            *(_BOOKKEEPING if is_new else []),
            *([] if request.tenant.live else [_SIMULATOR]),
        ),
        nested={"credentials": kind},
    )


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
    form = _form(request, provider, is_new=True).parse(request, provider=provider)
    made = await request.engine.connections.create(request.caller, form)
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


async def _change(request: ConsoleRequest, id: str, change: ConnectionChange) -> Response:
    await request.engine.connections.change(request.caller, id, change)
    return request.done("Saved.")


@router.action(_PATH + "/{id}/settings", "owner")
async def change_settings(request: ConsoleRequest, id: str) -> Response:
    return await _change(request, id, _SETTINGS.parse_edit(request, ConnectionChange))


@router.action(_PATH + "/{id}/credentials", "owner")
async def change_credentials(request: ConsoleRequest, id: str) -> Response:
    view = await request.engine.connections.view(request.tenant, id)
    return await _change(request, id, _form(request, view.provider, is_new=False).parse_edit(request, ConnectionChange))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    return await _change(request, id, ConnectionChange(enabled=bool(request.text("enabled"))))


@router.action(_PATH + "/{id}/check", "owner")
async def check(request: ConsoleRequest, id: str) -> Response:
    return request.render(
        "setup/findings.html", findings=(await checkup.check(request.engine, request.caller, id)).findings
    )


@router.action(_PATH + "/{id}/register", "owner")
async def register(request: ConsoleRequest, id: str) -> Response:
    return request.done((await checkup.register(request.engine, request.caller, id)).message)
