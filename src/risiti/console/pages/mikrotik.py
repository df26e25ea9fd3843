"""MikroTik routers without RADIUS, and the walled garden."""

from starlette.datastructures import FormData
from starlette.responses import Response

from risiti.console import confirming
from risiti.console.confirming import Question
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.pages.routers import add_edit_pages
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.access import garden
from risiti.features.access.garden import WalledGardenChange
from risiti.features.access.mikrotik import checks, routers
from risiti.features.access.mikrotik.routers import MikrotikLogin, MikrotikRouterChange, NewMikrotikRouter

router = Router()

_PATH = "/console/setup/mikrotik-routers"
_GARDEN = "/console/setup/walled-garden"
_LOGIN = (
    Input("address"),
    Input("port", hint="That of the service api-ssl."),
    Input("user", hint="A user of the router, with the policies read, write and api."),
    Input("password"),
)
_NEW = ModelForm(MikrotikLogin, Input("name"), *_LOGIN)
_EDIT = ModelForm(
    NewMikrotikRouter,
    Input("name", required=True),
    *_LOGIN,
    Input(
        "fingerprint",
        "Certificate's fingerprint",
        "For a new certificate, copy it from the router, and enter the password again.",
    ),
)


@router.page(f"{_PATH}/new", "owner")
async def new(request: ConsoleRequest) -> Response:
    lead = "Risiti enables and disables its PPP secrets. You confirm its certificate next, before the password is sent."
    back = "/console/setup/routers", "Routers"
    return request.render(
        "setup/form.html", title="Add a MikroTik router", lead=lead, back=back, form=_NEW, stored=None
    )


@router.action(f"{_PATH}/new", "owner")
async def create(request: ConsoleRequest) -> Response:
    login = _NEW.parse(request)
    if request.answer is None:
        shown = (await routers.certificate(request.engine, request.caller, login)).fingerprint
        # It goes with the question, so that what is saved is what was shown, whatever answers there by then.
        request.form = FormData([*request.form.multi_items(), ("fingerprint", shown)])
        await confirming.ask(request, _is_this_yours(login, shown))
    form = NewMikrotikRouter(**login.model_dump(), fingerprint=request.text("fingerprint"))
    made = await routers.create(request.engine, request.caller, form)
    return request.done("The router is connected, and the logins are being written.", f"{_PATH}/{made.id}")


def _is_this_yours(login: MikrotikLogin, fingerprint: str) -> Question:
    said = (
        "On the router, run /certificate print detail, and compare its fingerprint with this one.",
        "If they differ, something else answers at this address. Go back: the password has not been sent.",
        "If you confirm, every subscriber's PPP secret is brought into line with their subscription.",
    )
    in_groups = " ".join(fingerprint[at : at + 8] for at in range(0, len(fingerprint), 8))
    facts = ("Router", f"{login.address}, port {login.port}"), ("Fingerprint", in_groups)
    return Question("Is this your router's certificate?", "Yes, they are the same", said, facts)


async def _before_disabling(request: ConsoleRequest, id: str) -> Question:
    said = (
        "Its PPP secrets stop following payments. Money is still booked.",
        "Whoever is shut out there stays so, even after a payment, and nobody there is cut off.",
        "You can enable it again.",
    )
    name = (await routers.get(request.db, request.tenant.id, id)).name
    return Question(f"Disable {name}?", "Yes, disable it", said, is_harmful=True)


async def _before_enabling(request: ConsoleRequest, id: str) -> Question:
    name = (await routers.get(request.db, request.tenant.id, id)).name
    said = ("Every subscriber's PPP secret on it is brought into line with their subscription at once.",)
    return Question(f"Enable {name}?", "Yes, enable it", said)


add_edit_pages(
    router,
    _PATH + "/{id}",
    title=lambda found: found.name,
    form=_EDIT,
    change_model=MikrotikRouterChange,
    get=routers.get,
    change=routers.change,
    check=checks.check,
    before_disabling=_before_disabling,
    before_enabling=_before_enabling,
)


@router.page(_GARDEN, "owner")
async def show_garden(request: ConsoleRequest) -> Response:
    return request.render("setup/walled_garden.html", garden=await garden.get(request.engine, request.tenant.id))


@router.action(f"{_GARDEN}/switch", "owner")
async def switch_garden(request: ConsoleRequest) -> Response:
    if enabled := bool(request.text("enabled")):
        said = (
            "Everyone who has expired can log in again at once, into the walled garden.",
            "On a router that lacks the rules, they will have the whole internet for nothing.",
        )
        question = Question("Open the walled garden?", "Yes, the rules are in place", said, is_harmful=True)
    else:
        said = ("Everyone in the walled garden is disconnected.", "They are refused until they pay.")
        question = Question("Close the walled garden?", "Yes, close it", said, is_harmful=True)
    await confirming.ask(request, question)
    await garden.change(request.engine, request.caller, WalledGardenChange(enabled=enabled))
    return request.done("Saved.", _GARDEN)
