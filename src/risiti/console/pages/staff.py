from starlette.responses import Response

from risiti.console import confirming, labels, questions
from risiti.console.inputs import Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.tenants import second_factors, staff
from risiti.tenants.staff import Invitation, MemberChange

router = Router()

_PATH = "/console/setup/staff"
_ROLE = Input("role", options=labels.ROLES, required=True)
_INVITE = ModelForm(Invitation, Input("email", kind="email"), _ROLE)
_EDIT = ModelForm(MemberChange, _ROLE)


async def _link_for(request: ConsoleRequest, invitation: Invitation, *, only_new: bool = False) -> Response:
    link = await staff.invite(request.db, request.caller, invitation, request.now, only_new=only_new)
    return _shown_once(request, link)


def _shown_once(request: ConsoleRequest, link: staff.Link) -> Response:
    return request.render(
        "setup/secret.html",
        title=f"A link for {link.member.email}",
        secret=link.url(request.engine.settings.public_url),
        advice=f"Send it to them yourself. It sets their password, works once, and lasts {staff.LINK_LASTS.days} days.",
    )


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    members = await staff.every(request.db, request.tenant.id)
    factors = await second_factors.every(request.db, request.tenant.id)
    return request.render("setup/staff.html", form=_INVITE, members=members, factors=factors)


@router.action(_PATH, "owner")
async def invite(request: ConsoleRequest) -> Response:
    return await _link_for(request, _INVITE.parse(request), only_new=True)


@router.page(_PATH + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    member = await staff.get(request.db, request.tenant.id, id)
    factor = (await second_factors.every(request.db, request.tenant.id)).get(id)
    return request.render("setup/member.html", form=_EDIT, member=member, factor=factor)


@router.action(_PATH + "/{id}", "owner")
async def change_role(request: ConsoleRequest, id: str) -> Response:
    stored = (await staff.get(request.db, request.tenant.id, id)).model_dump()
    return await _change(request, id, _EDIT.parse_edit(request, MemberChange, stored))


@router.action(_PATH + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    if not request.text("enabled"):
        await confirming.ask(request, await questions.disable_member(request, id))
    return await _change(request, id, MemberChange(enabled=bool(request.text("enabled"))))


async def _change(request: ConsoleRequest, id: str, change: MemberChange) -> Response:
    member = await staff.change(request.db, request.caller, id, change, request.now)
    stepped_down = request.session and request.session.member.id == id and member.role != "owner"
    message = "Enabled. They need a new link to sign in." if change.enabled else "Saved."
    return request.done(message, "/console" if stepped_down else None)


@router.action(_PATH + "/{id}/link", "owner")
async def new_link(request: ConsoleRequest, id: str) -> Response:
    return await _link_for(request, Invitation(email=(await staff.get(request.db, request.tenant.id, id)).email))


@router.action(_PATH + "/{id}/reset-two-step", "owner")
async def reset_two_step(request: ConsoleRequest, id: str) -> Response:
    member = await staff.get(request.db, request.tenant.id, id)
    said = "They are signed out, and lose their password, app and recovery codes. You get a link to send them."
    title = f"Reset two-step sign-in for {member.email}?"
    await confirming.ask(request, confirming.Question(title, "Yes, reset it", [said], is_harmful=True))
    return _shown_once(request, await second_factors.reset(request.db, request.caller, member, request.now))
