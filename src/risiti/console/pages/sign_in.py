from starlette.responses import Response

from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.tenants import sessions

router = Router()


@router.page("/console/sign-in", "public")
async def sign_in_form(request: ConsoleRequest) -> Response:
    return request.render("sign_in.html")


@router.action("/console/sign-in", "public")
async def sign_in(request: ConsoleRequest) -> Response:
    token = await sessions.sign_in(
        request.db, request.text("email"), request.text("password"), request.address, request.now
    )
    return await _enter(request, token, str(request.own_page(request.query.get("next", "")) or "/console"))


@router.page("/console/welcome/{link}", "public")
async def welcome(request: ConsoleRequest, link: str) -> Response:
    member, tenant = await sessions.invited(request.db, link, request.now)
    return request.render("welcome.html", member=member, tenant=tenant, shortest=sessions.SHORTEST_PASSWORD)


@router.action("/console/welcome/{link}", "public")
async def choose_password(request: ConsoleRequest, link: str) -> Response:
    token = await sessions.accept(request.db, link, request.text("password"), request.address, request.now)
    return await _enter(request, token, "/console")


async def _enter(request: ConsoleRequest, token: str, to: str) -> Response:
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
