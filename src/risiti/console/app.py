"""Serves the console. It checks each request's session and role, and each form's token, before the handler runs."""

import hashlib
from urllib.parse import urlencode

from starlette.datastructures import URL, UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from risiti.console import codes, confirming, forms, labels, rendering, routing, words
from risiti.console.request import ConsoleRequest
from risiti.console.router import Route
from risiti.errors import Conflict, Forbidden, Refusal, Unauthorized
from risiti.idempotency import Keyed, Reply
from risiti.idempotency.keys import KeyReused
from risiti.idempotency.leases import Lease, StillRunning, slot_of
from risiti.infra.logs import log

_MOST_FIELDS = 500


class NoSuchPage(Refusal):
    status = 404


class Crashed(Refusal):
    status = 500


def mount(fallback: ASGIApp) -> ASGIApp:
    """Serves the paths under /console and /pay, and passes the others to `fallback`."""
    ours = {route.path.split("/")[1] for route in routing.routes()}
    console = GZipMiddleware(_serve, compresslevel=5)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (console if scope["path"][1:].partition("/")[0] in ours else fallback)(scope, receive, send)

    return app


def uploads() -> dict[str, int]:
    return {route.path: route.max_bytes for route in routing.routes() if route.max_bytes}


async def _serve(scope: Scope, receive: Receive, send: Send) -> None:
    request = ConsoleRequest(Request(scope, receive), routing.find)
    try:
        response = await _answer(request)
    except ClientDisconnect:
        return
    except Refusal as refusal:
        response = _problem(request, refusal)
    except Exception:
        log.exception("request_crashed")
        response = _problem(request, Crashed("Something went wrong on our side. It is safe to reload this page."))
    finally:
        await request.form.close()
    for name, value in rendering.HEADERS.items():
        response.headers.setdefault(name, value)
    await response(scope, receive, send)


async def _answer(request: ConsoleRequest) -> Response:
    method = request.http.method.replace("HEAD", "GET")
    if not (found := routing.find(method, request.path)):
        raise NoSuchPage("There is no such page.")
    route, parameters = found
    if route.role != "public":
        await request.resume()
        if request.session is None:
            if method == "POST":
                return request.done("You had been signed out, so nothing was done.", "/console/sign-in")
            return request.done(to="/console/sign-in?" + urlencode({"next": request.here}))
        if response := codes.unfinished_sign_in(request, request.session):
            return response
    _require_role(request, route)
    if method == "GET":
        return await route.handler(request, **parameters)
    if request.session:
        request.http.state.caller = request.caller  # Uploads are counted by tenant, as their bodies are read.
    await _read_form(request, route)
    origin = request.own_page(request.text("_page"))
    request.here = origin or URL("/console")
    try:
        return await _ask_for_code(request, route, parameters) or await _act_once(request, route, parameters)
    except forms.NothingChanged as nothing:
        return request.done(nothing.detail)
    except Refusal as refusal:
        if origin is None:
            raise
        return await _show_again(request, refusal)


def _require_role(request: ConsoleRequest, route: Route) -> None:
    if route.role == "public":
        return
    if request.session is None:
        raise Unauthorized("Sign in first.")
    if not request.may(route.role):
        role = labels.ROLES[request.session.member.role].lower()
        raise Forbidden(f"Your role ({role}) does not allow this. Ask the owner of {request.tenant.name}.")


async def _read_form(request: ConsoleRequest, route: Route) -> None:
    try:
        form = await request.http.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=route.max_bytes or 1 << 20)
    except HTTPException as error:
        raise Refusal(f"That form could not be read. {error.detail}") from None
    request.form = form
    if any(isinstance(value, str) and "\x00" in value for _, value in form.multi_items()):
        raise Refusal("A form may not hold a NUL character.")


def _nonce(request: ConsoleRequest) -> str:
    """Refuses a form that did not come from one of this browser's own pages."""
    if request.http.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise forms.StaleForm
    return forms.nonce_of(request.text("_token"), request.secret)


async def _ask_for_code(request: ConsoleRequest, route: Route, parameters: dict[str, str]) -> Response | None:
    """None if the action may go ahead."""
    _nonce(request)
    if response := await codes.take_up_held_form(request):
        return response
    about_money = route.role != "public" and await routing.guards_money(request, route, parameters)
    if about_money or route.path in routing.OWN_FACTOR:
        return codes.ask_unless_recent(request, about_money=about_money)
    return None


async def _act_once(request: ConsoleRequest, route: Route, parameters: dict[str, str]) -> Response:
    """A second submission waits for the first, and gets its answer."""
    nonce, vault = _nonce(request), request.engine.vault
    request.keyed = Keyed(f"console:{nonce}", await _fingerprint(request))
    slot = slot_of("console", request.secret, request.path, nonce)
    lease = await request.engine.leases.acquire(slot, request.keyed.request_hash)
    if not isinstance(lease, Lease):
        first = Reply.replay_of(vault.unseal(lease, slot))
        response = Response(first.body, first.status)
        response.raw_headers = list(first.headers)
        return response
    try:
        confirming.restore_form(request)
        response = await route.handler(request, **parameters)
    except confirming.Unanswered as question:
        response = question.page
    except BaseException as error:
        await lease.release(forget=isinstance(error, Refusal) and not lease.resumed)
        raise
    await lease.finish(vault.seal(Reply(response.status_code, response.raw_headers, bytes(response.body)).pack(), slot))
    return response


async def _fingerprint(request: ConsoleRequest) -> str:
    """A hash of the form. It covers the token, which is never stored, so it is no help in guessing a password."""
    digest = hashlib.sha256(ascii(request.path).encode())
    for name, value in request.form.multi_items():
        if isinstance(value, UploadFile):
            digest.update(await value.read())
            await value.seek(0)
        elif name != "_page":
            digest.update(ascii((name, value)).encode())
    return digest.hexdigest()


async def _show_again(request: ConsoleRequest, refusal: Refusal) -> Response:
    """The page that held the form, with the refusal beside it."""
    typed = {name: value for name, value in request.form.items() if isinstance(value, str)}
    token: str | None = request.text("_token")  # Kept, in case the refused try had an effect after all.
    name = request.text("_form")
    if isinstance(refusal, forms.StaleForm):
        name, token = "", None  # Another site may have sent these values, so they are not filled in again.
    elif isinstance(refusal, KeyReused):
        name, token = "", None
        refusal = Conflict("That form was sent before with other values. Check what it did before you send another.")
    elif isinstance(refusal, StillRunning):
        refusal = Conflict("That is still being done. Send the form again, unchanged, to see the result.")
    names = await request.names(*words.ids_in(refusal.detail)) if request.session else {}
    request.refused = forms.Refused(refusal, name, typed, token, names)
    if isinstance(refusal, confirming.WentBack):
        request.refused.problems.clear()
    if not (found := routing.find("GET", request.here.path)):
        raise refusal
    route, parameters = found
    _require_role(request, route)
    return await route.handler(request, **parameters)


def _problem(request: ConsoleRequest, refusal: Refusal) -> Response:
    request.refused = forms.Refused(refusal, "", {}, None)
    return request.render("problem.html", status=refusal.status, lines=request.refused.rest())
