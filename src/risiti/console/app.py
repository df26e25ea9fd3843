"""What every request to the console passes: its session, its role, and for a form, its token."""

import hashlib
from urllib.parse import urlencode

from starlette.datastructures import URL, UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from risiti.common.errors import Conflict, Forbidden, Refusal, Unauthorized
from risiti.console import forms, rendering, routing, words
from risiti.console.router import Route
from risiti.console.visit import Visit
from risiti.idempotency import Keyed, Reply
from risiti.idempotency.keys import KeyReused
from risiti.idempotency.leases import Lease, StillRunning, slot_of
from risiti.infra.logs import log
from risiti.tenants import sessions

_MOST_FIELDS = 500


class NoSuchPage(Refusal):
    status = 404


class Crashed(Refusal):
    status = 500


def mount(fallback: ASGIApp) -> ASGIApp:
    """Takes the paths that start as one of its routes does, such as /console, and passes the others on."""
    ours = {route.path.split("/")[1] for route in routing.routes()}
    console = GZipMiddleware(_serve, compresslevel=5)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (console if scope["path"][1:].partition("/")[0] in ours else fallback)(scope, receive, send)

    return app


def uploads() -> dict[str, int]:
    return {route.path: route.max_bytes for route in routing.routes() if route.max_bytes}


async def _serve(scope: Scope, receive: Receive, send: Send) -> None:
    visit = Visit(Request(scope, receive), routing.find)
    try:
        response = await _answer(visit)
    except ClientDisconnect:
        return
    except Refusal as refusal:
        response = _problem(visit, refusal)
    except Exception:
        log.exception("request_crashed")
        response = _problem(visit, Crashed("Something went wrong on our side. It is safe to reload this page."))
    finally:
        await visit.form.close()
    for name, value in rendering.HEADERS.items():
        response.headers.setdefault(name, value)
    await response(scope, receive, send)


async def _answer(visit: Visit) -> Response:
    method = visit.request.method.replace("HEAD", "GET")
    if not (found := routing.find(method, visit.path)):
        raise NoSuchPage("There is no such page.")
    route, parameters = found
    if route.role != "public":
        visit.session = await sessions.resume(visit.db, visit.cookie("session"), visit.address, visit.now)
        if visit.session is None:
            if method == "POST":
                return visit.done("You had been signed out, so nothing was done.", "/console/sign-in")
            return visit.done(to="/console/sign-in?" + urlencode({"next": visit.here}))
    _require_role(visit, route)
    if method == "GET":
        return await route.handler(visit, **parameters)
    if visit.session:
        visit.request.state.caller = visit.caller  # Uploads are counted by tenant, as their bodies are read.
    await _read_form(visit, route)
    origin = visit.own_page(visit.text("_page"))
    visit.here = origin or URL("/console")
    try:
        return await _act_once(visit, route, parameters)
    except Refusal as refusal:
        if origin is None:
            raise
        return await _show_again(visit, refusal)


def _require_role(visit: Visit, route: Route) -> None:
    if route.role == "public":
        return
    if visit.session is None:
        raise Unauthorized("Sign in first.")
    if not visit.may(route.role):
        role = words.ROLES[visit.session.member.role].lower()
        raise Forbidden(f"Your role ({role}) does not allow this. Ask the owner of {visit.tenant.name}.")


async def _read_form(visit: Visit, route: Route) -> None:
    try:
        form = await visit.request.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=route.max_bytes or 1 << 20)
    except HTTPException as error:
        raise Refusal(f"That form could not be read. {error.detail}") from None
    visit.form = form
    if any(isinstance(value, str) and "\x00" in value for _, value in form.multi_items()):
        raise Refusal("A form may not hold a NUL character.")


async def _act_once(visit: Visit, route: Route, parameters: dict[str, str]) -> Response:
    """A second submission waits for the first, and gets its answer."""
    if visit.request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise forms.StaleForm
    nonce, vault = forms.nonce_of(visit.text("_token"), visit.secret), visit.engine.vault
    visit.keyed = Keyed(f"console:{nonce}", await _fingerprint(visit))
    slot = slot_of("console", visit.secret, visit.path, nonce)
    lease = await visit.engine.leases.acquire(slot, visit.keyed.request_hash)
    if not isinstance(lease, Lease):
        first = Reply.replay_of(vault.unseal(lease, slot))
        response = Response(first.body, first.status)
        response.raw_headers = list(first.headers)
        return response
    try:
        response = await route.handler(visit, **parameters)
    except BaseException as error:
        await lease.release(forget=isinstance(error, Refusal) and not lease.resumed)
        raise
    await lease.finish(vault.seal(Reply(response.status_code, response.raw_headers, bytes(response.body)).pack(), slot))
    return response


async def _fingerprint(visit: Visit) -> str:
    """It takes in the token's signature, which is stored nowhere, so it cannot be used to guess a password."""
    digest = hashlib.sha256(ascii(visit.path).encode())
    for name, value in visit.form.multi_items():
        if isinstance(value, UploadFile):
            digest.update(await value.read())
            await value.seek(0)
        elif name != "_page":
            digest.update(ascii((name, value)).encode())
    return digest.hexdigest()


async def _show_again(visit: Visit, refusal: Refusal) -> Response:
    """The page that held the form, with the refusal beside it."""
    typed = {name: value for name, value in visit.form.items() if isinstance(value, str)}
    token: str | None = visit.text("_token")  # Kept, in case the refused try had an effect after all.
    name = visit.text("_form")
    if isinstance(refusal, forms.StaleForm):
        name, token = "", None  # What another site typed is not offered for a click.
    elif isinstance(refusal, KeyReused):
        name, token = "", None
        refusal = Conflict("That form was sent before with other values. Check what it did before you send another.")
    elif isinstance(refusal, StillRunning):
        refusal = Conflict("That is still being done. Send the form again, unchanged, to see the result.")
    visit.refused = forms.Refused(refusal, name, typed, token)
    if not (found := routing.find("GET", visit.here.path)):
        raise refusal
    route, parameters = found
    _require_role(visit, route)
    return await route.handler(visit, **parameters)


def _problem(visit: Visit, refusal: Refusal) -> Response:
    visit.refused = forms.Refused(refusal, "", {}, None)
    return visit.render("problem.html", status=refusal.status, lines=visit.refused.rest())
