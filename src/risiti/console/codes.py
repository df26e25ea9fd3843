"""Asking for a code from the authenticator app: at sign-in, and before the actions that `routing` lists.

A form that needs a code is encrypted into the page that asks for it, and carries on when that page is sent. So
nothing that was typed is lost, and no secret in it is shown or stored.
"""

from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field
from starlette.datastructures import FormData
from starlette.responses import Response

from risiti.console import forms, sealing
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.errors import Forbidden, Refusal
from risiti.features.reviews import reviews
from risiti.tenants import second_factors
from risiti.tenants.sessions import Session

ASK, SET_UP = "/console/code", "/console/two-step/set-up"
_WAYS_OUT = "/console/sign-out", "/console/switch"


class Typed(BaseModel):
    code: str = Field("", repr=False)
    password: str = Field("", repr=False)


class _Held(BaseModel):
    path: str
    fields: list[tuple[str, str]]


CODE_HTML = {"autocomplete": "one-time-code", "autocapitalize": "none", "maxlength": 40}
FORM = ModelForm(
    Typed,
    Input("code", "Code", "Six digits, or a recovery code.", required=True, html=CODE_HTML | {"autofocus": ""}),
)


async def decides_a_payout(request: ConsoleRequest, id: str) -> bool:
    """A clerk is refused such a review whatever code they have."""
    return request.may("owner") and bool((await reviews.get(request.db, request.tenant.id, id)).payout)


def unfinished_sign_in(request: ConsoleRequest, session: Session) -> Response | None:
    """Sends on someone who has given only a password, where that is not enough."""
    step = ASK if session.owes_code else SET_UP if session.must_have_factor and not session.factor_since else None
    if step is None or request.path in (step, *_WAYS_OUT):
        return None
    if request.http.method == "POST":
        return request.done("Nothing was done, since this comes first.", step)
    return request.done(to=f"{step}?{urlencode({'next': request.here})}")


async def check(request: ConsoleRequest) -> None:
    code = FORM.parse(request).code
    await second_factors.check(request.db, request.engine.vault, request.signed_in, code, request.now)


async def take_up_held_form(request: ConsoleRequest) -> Response | None:
    """If this is the page that asked for a code, puts the held form in its place, or else asks again."""
    if not (sealed := request.text("_held")):
        return None
    held = sealing.unseal(request, _Held, sealed, "form")
    if held.path != request.path:
        raise forms.StaleForm
    try:
        await check(request)
    except Refusal as refusal:
        request.refused = forms.Refused(refusal, request.text("_form"), {}, None)
        return _ask(request, sealed)
    request.form = FormData([*held.fields])
    await request.resume()
    return None


def ask_unless_recent(request: ConsoleRequest, *, about_money: bool) -> Response | None:
    session = request.signed_in
    if about_money and not session.factor_since:
        raise Forbidden("That needs a code from an authenticator app. Set one up under Two-step sign-in, in the menu.")
    if about_money and session.factor_waits_until and session.factor_waits_until > request.now:
        until = session.factor_waits_until.astimezone(ZoneInfo(request.tenant.time_zone))
        raise Forbidden(
            f"Your authenticator app is new, so it cannot approve this until {until:%-d %b, %H:%M}. "
            "To end the wait, sign in by a password link from another owner, or from whoever runs this server."
        )
    if not session.factor_since or (session.code_until and session.code_until > request.now):
        return None
    fields = [(name, value) for name, value in request.form.multi_items() if isinstance(value, str)]
    return _ask(request, sealing.seal(request, _Held(path=request.path, fields=fields)))


def _ask(request: ConsoleRequest, held: str) -> Response:
    return request.render("two_step/approve.html", form=FORM, held=held)
