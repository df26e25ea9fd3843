"""SMS gateways and mail servers, and whom to alert through them."""

from typing import Any

from pydantic import create_model
from starlette.responses import Response

from risiti.common.errors import Conflict, NotFound
from risiti.common.fields import Url, parse
from risiti.console.model_form import ModelForm
from risiti.console.router import Router
from risiti.console.visit import Visit
from risiti.features.messages import alerts, channels
from risiti.features.messages.alerts import Contacts
from risiti.features.messages.channels import ChannelChange, NewChannel, Trial
from risiti.features.messages.gateways import GATEWAYS

router = Router()

_PATH = "/console/setup/messages"
_CHANNELS = f"{_PATH}/channels"
_TITLES = {name: kind.__name__ for name, kind in GATEWAYS.items()} | {
    "africastalking": "Africa's Talking",
    "bulksmsnigeria": "BulkSMS Nigeria",
    "smtp": "Email (SMTP)",
    "textsms": "TextSMS",
}
_CONTACTS = ModelForm(Contacts)
_TROUBLES = {
    "recipient": "The gateway refused that recipient.",
    "credit": "The account has no credit.",
    "config": "The set-up is wrong.",
    "outage": "The gateway is down.",
    "unknown": "The gateway did not say whether it sent it.",
}


def _form(visit: Visit, gateway: str) -> ModelForm[Any]:
    if gateway not in GATEWAYS:
        raise NotFound("gateway", gateway)
    kind = GATEWAYS[gateway]
    says: dict[str, str | tuple[str, str]] = {"name": "Name"}
    says |= {f"credentials.{name}": "" for name in kind.model_fields}
    says["base_url"] = "Simulator's URL", "A test business texts a simulator, never real phones."
    says["priority"] = "Turn", "The lowest is tried first, and the next if that fails."
    simulated = kind.medium == "sms" and not visit.tenant.live
    if kind.medium == "email":
        says["credentials.sender"] = "Sender's address"
    return ModelForm(
        create_model("Channel", __base__=ChannelChange, credentials=(kind, ...), base_url=(Url, ...)),
        says,
        {"credentials.security": {"starttls": "STARTTLS", "tls": "TLS", "none": "None"}},
        without=["enabled", *(() if simulated else ("base_url",))],
        unfolded=says.keys() - {"priority", "credentials.certificate"},
    )


@router.page(_PATH, "owner")
async def listing(visit: Visit) -> Response:
    return visit.render(
        "setup/messages.html",
        page=await channels.find(visit.db, visit.tenant.id, visit.paging),
        titles=_TITLES,
        form=_CONTACTS,
        contacts=(await alerts.contacts(visit.db, visit.tenant.id)).model_dump(),
    )


@router.action(f"{_PATH}/alerts", "owner")
async def change_contacts(visit: Visit) -> Response:
    await alerts.change_contacts(visit.engine, visit.caller, parse(Contacts, _CONTACTS.values(visit, editing=True)))
    return visit.done("Saved.")


@router.page(_CHANNELS + "/new/{gateway}", "owner")
async def new(visit: Visit, gateway: str) -> Response:
    form = _form(visit, gateway)
    return visit.render("setup/form.html", title=_TITLES[gateway], back=(_PATH, "Messages"), form=form, stored=None)


@router.action(_CHANNELS + "/new/{gateway}", "owner")
async def create(visit: Visit, gateway: str) -> Response:
    values = _form(visit, gateway).values(visit)
    form = parse(NewChannel, {"name": _TITLES[gateway], **values, "gateway": gateway})
    made = await channels.create(visit.engine, visit.caller, form)
    return visit.done("Saved. Now send yourself a test.", f"{_CHANNELS}/{made.id}")


@router.page(_CHANNELS + "/{id}", "owner")
async def show(visit: Visit, id: str) -> Response:
    channel = await channels.get(visit.db, visit.tenant.id, id)
    credentials = channel.settings | {"password": "username" in channel.settings}  # They go together.
    return visit.render(
        "setup/channel.html",
        channel=channel,
        troubles=_TROUBLES,
        form=_form(visit, channel.gateway),
        stored=channel.model_dump() | {"credentials": credentials},
    )


@router.action(_CHANNELS + "/{id}", "owner")
async def change(visit: Visit, id: str) -> Response:
    values = _form(visit, (await channels.get(visit.db, visit.tenant.id, id)).gateway).values(visit, editing=True)
    await channels.change(visit.engine, visit.caller, id, parse(ChannelChange, values))
    return visit.done("Saved.")


@router.action(_CHANNELS + "/{id}/switch", "owner")
async def switch(visit: Visit, id: str) -> Response:
    await channels.change(visit.engine, visit.caller, id, ChannelChange(enabled=bool(visit.text("enabled"))))
    return visit.done("Saved.")


@router.action(_CHANNELS + "/{id}/test", "owner")
async def try_out(visit: Visit, id: str) -> Response:
    await channels.get(visit.db, visit.tenant.id, id)
    outcome = await channels.try_out(visit.engine, visit.caller, id, visit.parse(Trial))
    if outcome.result != "sent":
        raise Conflict(f"{_TROUBLES[outcome.result]} {outcome.detail or ''}")
    return visit.done("The gateway accepted the message.")
