"""A member's own second factor, which the console calls two-step sign-in."""

from contextlib import suppress
from datetime import datetime

import segno
from markupsafe import Markup
from pydantic import BaseModel
from starlette.responses import Response

from risiti.console import codes, confirming, sealing
from risiti.console.confirming import Question
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Conflict, NotFound
from risiti.tenants import second_factors

router = Router()

_PATH = "/console/two-step"
_SET_UP = ModelForm(
    codes.Typed,
    Input("code", "Code that the app shows", required=True, html=codes.CODE_HTML | {"inputmode": "numeric"}),
    Input("password", "Your password", required=True, html={"autocomplete": "current-password"}),
)


class _Draft(BaseModel):
    """It is in the page's URL, so that a reload or a refusal shows the key that was scanned."""

    secret: str
    replaces: datetime | None


def _draft(request: ConsoleRequest) -> _Draft | None:
    """None once it has been used, so that the browser's history cannot show the key again."""
    with suppress(NotFound):
        draft = sealing.unseal(request, _Draft, request.query.get("draft", ""), "set-up")
        return draft if draft.replaces == request.signed_in.factor_since else None
    return None


@router.page(codes.ASK, "viewer")
async def code_form(request: ConsoleRequest) -> Response:
    if not request.signed_in.owes_code:
        return request.done(to=request.next_page)
    return request.render("two_step/code.html", form=codes.FORM)


@router.action(codes.ASK, "viewer")
async def give_code(request: ConsoleRequest) -> Response:
    await codes.check(request)
    factor = (await second_factors.every(request.db, request.tenant.id)).get(request.signed_in.member.id)
    needs_care = factor and (factor.secret_lost or factor.recovery_codes_left < 3)
    return request.done(to=_PATH if needs_care else request.next_page)


@router.page(_PATH, "viewer")
async def show(request: ConsoleRequest) -> Response:
    factors = await second_factors.every(request.db, request.tenant.id)
    return request.render("two_step/status.html", factor=factors.get(request.signed_in.member.id))


@router.page(codes.SET_UP, "viewer")
async def set_up_form(request: ConsoleRequest) -> Response:
    if not (draft := _draft(request)):
        new = _Draft(secret=second_factors.new_secret(), replaces=request.signed_in.factor_since)
        return request.done(to=request.link(draft=sealing.seal(request, new)))
    url = second_factors.app_url(request.signed_in, draft.secret)
    # The SVG holds only shapes and our own title. It is dark on white in any theme, as scanners expect.
    qr = Markup(segno.make_qr(url).svg_inline(scale=4, light="#fff", title="QR code for your authenticator app"))
    return request.render("two_step/set_up.html", form=_SET_UP, qr=qr, url=url, key=draft.secret)


@router.action(codes.SET_UP, "viewer")
async def set_up(request: ConsoleRequest) -> Response:
    if not (draft := _draft(request)):
        raise Conflict("That QR code is out of date. Start again.")
    typed, vault = _SET_UP.parse(request), request.engine.vault
    made = await second_factors.set_up(
        request.db, vault, request.signed_in, draft.secret, typed.code, typed.password, request.now
    )
    await request.resume()
    return request.render("two_step/recovery_codes.html", codes=made, then=request.next_page)


@router.action(_PATH + "/recovery-codes", "viewer")
async def replace_recovery_codes(request: ConsoleRequest) -> Response:
    said = "The recovery codes that you have now stop working."
    await confirming.ask(request, Question("Make new recovery codes?", "Yes, make them", [said]))
    made = await second_factors.replace_recovery_codes(request.db, request.signed_in, request.now)
    return request.render("two_step/recovery_codes.html", codes=made, then=_PATH)


@router.action(_PATH + "/off", "viewer")
async def turn_off(request: ConsoleRequest) -> Response:
    said = "Your password alone will then open your account."
    await confirming.ask(request, Question("Turn off two-step sign-in?", "Yes, turn it off", [said], is_harmful=True))
    await second_factors.turn_off(request.db, request.signed_in, request.now)
    return request.done("Two-step sign-in is off.", _PATH)
