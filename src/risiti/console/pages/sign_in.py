from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.tenants import sessions

router = Router()


@router.page("/console/sign-in", "public")
async def sign_in_form(visit: Visit) -> Response:
    return visit.render("sign_in.html")


@router.action("/console/sign-in", "public")
async def sign_in(visit: Visit) -> Response:
    token = await sessions.sign_in(visit.db, visit.text("email"), visit.text("password"), visit.address, visit.now)
    return await _enter(visit, token, str(visit.own_page(visit.query.get("next", "")) or "/console"))


@router.page("/console/welcome/{link}", "public")
async def welcome(visit: Visit, link: str) -> Response:
    member, tenant = await sessions.invited(visit.db, link, visit.now)
    return visit.render("welcome.html", member=member, tenant=tenant, shortest=sessions.SHORTEST_PASSWORD)


@router.action("/console/welcome/{link}", "public")
async def choose_password(visit: Visit, link: str) -> Response:
    token = await sessions.accept(visit.db, link, visit.text("password"), visit.address, visit.now)
    return await _enter(visit, token, "/console")


async def _enter(visit: Visit, token: str, to: str) -> Response:
    await sessions.end(visit.db, visit.cookie("session"))
    response = visit.done(to=to)
    visit.set_cookie(response, "session", token)
    return response


@router.action("/console/switch", "viewer")
async def switch_business(visit: Visit) -> Response:
    await sessions.choose(visit.db, visit.cookie("session"), visit.text("tenant"), visit.now)
    return visit.done(to="/console")


@router.action("/console/sign-out", "viewer")
async def sign_out(visit: Visit) -> Response:
    await sessions.end(visit.db, visit.cookie("session"))
    response = visit.done("You are signed out.", "/console/sign-in")
    visit.set_cookie(response, "session", None)
    return response
