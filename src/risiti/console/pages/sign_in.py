from pydantic import BaseModel, Field
from starlette.responses import Response

from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.tenants import sessions

router = Router()


class _Credentials(BaseModel):
    """Any text will do, so that a malformed email is refused, and counted, just as a wrong one is."""

    email: str = ""
    password: str = Field("", repr=False)


_SIGN_IN = ModelForm(
    _Credentials,
    Input("email", kind="email", required=True, html={"autocomplete": "username"}),
    Input("password", required=True, html={"autocomplete": "current-password"}),
)
_WELCOME = ModelForm(
    _Credentials,
    Input("email", kind="email", required=True, html={"autocomplete": "username", "readonly": ""}),
    Input(
        "password",
        "New password",
        f"At least {sessions.SHORTEST_PASSWORD} characters. A few unrelated words work well.",
        required=True,
        html={"minlength": sessions.SHORTEST_PASSWORD},
    ),
)


@router.page("/console/sign-in", "public")
async def sign_in_form(request: ConsoleRequest) -> Response:
    return request.render("sign_in.html", form=_SIGN_IN)


@router.action("/console/sign-in", "public")
async def sign_in(request: ConsoleRequest) -> Response:
    typed = _SIGN_IN.parse(request)
    token = await sessions.sign_in(request.db, typed.email, typed.password, request.address, request.now)
    return await _start_session(request, token, request.next_page)


@router.page("/console/welcome/{link}", "public")
async def welcome(request: ConsoleRequest, link: str) -> Response:
    member, tenant = await sessions.invited(request.db, link, request.now)
    return request.render("welcome.html", member=member, tenant=tenant, form=_WELCOME)


@router.action("/console/welcome/{link}", "public")
async def choose_password(request: ConsoleRequest, link: str) -> Response:
    token = await sessions.accept(request.db, link, _WELCOME.parse(request).password, request.address, request.now)
    return await _start_session(request, token, "/console")


async def _start_session(request: ConsoleRequest, token: str, to: str) -> Response:
    await sessions.end(request.db, request.cookie("session"))
    response = request.done(to=to)
    request.set_cookie(response, "session", token)
    return response


@router.action("/console/switch", "viewer")
async def switch_business(request: ConsoleRequest) -> Response:
    await sessions.choose(request.db, request.cookie("session"), request.text("tenant"), request.now)
    return request.done(to="/console")


@router.action("/console/sign-out", "viewer")
async def sign_out(request: ConsoleRequest) -> Response:
    await sessions.end(request.db, request.cookie("session"))
    response = request.done("You are signed out.", "/console/sign-in")
    request.set_cookie(response, "session", None)
    return response
