"""SMS gateways and mail servers, and whom to alert through them."""

from typing import Any

from pydantic import create_model
from starlette.responses import Response

from risiti.common.errors import Conflict, NotFound
from risiti.common.fields import Url, parse
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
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


def _form(request: ConsoleRequest, gateway: str) -> ModelForm[Any]:
    if gateway not in GATEWAYS:
        raise NotFound("gateway", gateway)
    kind = GATEWAYS[gateway]
    says: dict[str, str | tuple[str, str]] = {"name": "Name"}
    says |= {f"credentials.{name}": "" for name in kind.model_fields}
    says["base_url"] = "Simulator's URL", "A test business texts a simulator, never real phones."
    says["priority"] = "Turn", "The lowest is tried first, and the next if that fails."
    simulated = kind.medium == "sms" and not request.tenant.live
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
async def listing(request: ConsoleRequest) -> Response:
    return request.render(
        "setup/messages.html",
        page=await channels.find(request.db, request.tenant.id, request.paging),
        titles=_TITLES,
        form=_CONTACTS,
        contacts=(await alerts.contacts(request.db, request.tenant.id)).model_dump(),
    )


@router.action(f"{_PATH}/alerts", "owner")
async def change_contacts(request: ConsoleRequest) -> Response:
    await alerts.change_contacts(
        request.engine, request.caller, parse(Contacts, _CONTACTS.values(request, editing=True))
    )
    return request.done("Saved.")


@router.page(_CHANNELS + "/new/{gateway}", "owner")
async def new(request: ConsoleRequest, gateway: str) -> Response:
    form = _form(request, gateway)
    return request.render("setup/form.html", title=_TITLES[gateway], back=(_PATH, "Messages"), form=form, stored=None)


@router.action(_CHANNELS + "/new/{gateway}", "owner")
async def create(request: ConsoleRequest, gateway: str) -> Response:
    values = _form(request, gateway).values(request)
    form = parse(NewChannel, {"name": _TITLES[gateway], **values, "gateway": gateway})
    made = await channels.create(request.engine, request.caller, form)
    return request.done("Saved. Now send yourself a test.", f"{_CHANNELS}/{made.id}")


@router.page(_CHANNELS + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    channel = await channels.get(request.db, request.tenant.id, id)
    credentials = channel.settings | {"password": "username" in channel.settings}  # They go together.
    return request.render(
        "setup/channel.html",
        channel=channel,
        troubles=_TROUBLES,
        form=_form(request, channel.gateway),
        stored=channel.model_dump() | {"credentials": credentials},
    )


@router.action(_CHANNELS + "/{id}", "owner")
async def change(request: ConsoleRequest, id: str) -> Response:
    values = _form(request, (await channels.get(request.db, request.tenant.id, id)).gateway).values(
        request, editing=True
    )
    await channels.change(request.engine, request.caller, id, parse(ChannelChange, values))
    return request.done("Saved.")


@router.action(_CHANNELS + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    await channels.change(request.engine, request.caller, id, ChannelChange(enabled=bool(request.text("enabled"))))
    return request.done("Saved.")


@router.action(_CHANNELS + "/{id}/test", "owner")
async def try_out(request: ConsoleRequest, id: str) -> Response:
    await channels.get(request.db, request.tenant.id, id)
    outcome = await channels.try_out(request.engine, request.caller, id, request.parse(Trial))
    if outcome.result != "sent":
        raise Conflict(f"{_TROUBLES[outcome.result]} {outcome.detail or ''}")
    return request.done("The gateway accepted the message.")
