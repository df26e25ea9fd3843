from starlette.responses import Response

from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.tenants import staff
from risiti.tenants.staff import Invitation, MemberChange

router = Router()

_PATH = "/console/setup/staff"


async def _link_for(visit: Visit, invitation: Invitation) -> Response:
    link = await staff.invite(visit.db, visit.caller, invitation, visit.now)
    return visit.render(
        "setup/secret.html",
        title=f"A link for {link.member.email}",
        secret=link.url(visit.engine.settings.public_url),
        advice=f"Send it to them yourself. It sets their password, works once, and lasts {staff.LINK_LASTS.days} days.",
    )


@router.page(_PATH, "owner")
async def listing(visit: Visit) -> Response:
    return visit.render("setup/staff.html", members=await staff.every(visit.db, visit.tenant.id))


@router.action(_PATH, "owner")
async def invite(visit: Visit) -> Response:
    return await _link_for(visit, visit.parse(Invitation))


@router.page(_PATH + "/{id}", "owner")
async def show(visit: Visit, id: str) -> Response:
    return visit.render("setup/member.html", member=await staff.get(visit.db, visit.tenant.id, id))


@router.action(_PATH + "/{id}", "owner")
async def change_role(visit: Visit, id: str) -> Response:
    return await _change(visit, id, visit.parse(MemberChange))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(visit: Visit, id: str) -> Response:
    return await _change(visit, id, MemberChange(enabled=bool(visit.text("enabled"))))


async def _change(visit: Visit, id: str, change: MemberChange) -> Response:
    member = await staff.change(visit.db, visit.caller, id, change, visit.now)
    stepped_down = visit.session and visit.session.member.id == id and member.role != "owner"
    said = "Enabled. They need a new link to sign in." if change.enabled else "Saved."
    return visit.done(said, "/console" if stepped_down else None)


@router.action(_PATH + "/{id}/link", "owner")
async def new_link(visit: Visit, id: str) -> Response:
    return await _link_for(visit, Invitation(email=(await staff.get(visit.db, visit.tenant.id, id)).email))
