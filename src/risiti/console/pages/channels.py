"""SMS gateways and mail servers, and whom to alert through them."""

from typing import Any

from starlette.responses import Response

from risiti.console import attention, confirming, questions
from risiti.console.inputs import Input, schemas_of
from risiti.console.model_form import Folded, ModelForm
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import Conflict, NotFound
from risiti.features.messages import alerts, channels
from risiti.features.messages.alerts import Contacts
from risiti.features.messages.channels import ChannelChange, ChannelView, NewChannel, Trial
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
_CONTACTS = ModelForm(Contacts, Input("phones"), Input("emails"))
_TEST_FORMS = {
    "sms": ModelForm(Trial, Input("to", "Phone number", kind="tel", html={"autocomplete": None})),
    "email": ModelForm(Trial, Input("to", "Email", kind="email", html={"autocomplete": None})),
}
_MAIL_SERVER = (
    Input("credentials.security", options={"starttls": "STARTTLS", "tls": "TLS", "none": "None"}),
    Input("credentials.sender", "Sender's address"),
)
_TROUBLES = {
    "recipient": "The gateway refused that recipient.",
    "credit": "The account has no credit.",
    "config": "The set-up is wrong.",
    "outage": "The gateway is down.",
    "unknown": "The gateway did not say whether it sent it.",
}


def _form(request: ConsoleRequest, gateway: str, *, is_new: bool = True) -> ModelForm[NewChannel]:
    if gateway not in GATEWAYS:
        raise NotFound("gateway", gateway)
    kind = GATEWAYS[gateway]
    inputs = {path: Input(path) for path in schemas_of(kind, "credentials.")}
    if kind.medium == "email":
        inputs |= {each.path: each for each in _MAIL_SERVER}
    elif not request.tenant.live:
        hint = "A test business texts a simulator, never real phones."
        inputs["base_url"] = Input("base_url", "Simulator's URL", hint, required=True)
    rare = [inputs.pop("credentials.certificate")] if kind.medium == "email" else []
    priority = Input("priority", "Turn", "The lowest is tried first, and the next if that fails.")
    name = Input("name", required=not is_new)
    return ModelForm(NewChannel, name, *inputs.values(), Folded(*rare, priority), nested={"credentials": kind})


def _stored(channel: ChannelView) -> dict[str, Any]:
    credentials = channel.settings | {"password": "username" in channel.settings}  # They go together.
    return channel.model_dump() | {"credentials": credentials}


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    return request.render(
        "setup/messages.html",
        page=await channels.find(request.db, request.tenant.id, request.paging),
        titles=_TITLES,
        needs=await attention.needs(request),
        form=_CONTACTS,
        contacts=(await alerts.contacts(request.db, request.tenant.id)).model_dump(),
    )


@router.action(f"{_PATH}/alerts", "owner")
async def change_contacts(request: ConsoleRequest) -> Response:
    stored = (await alerts.contacts(request.db, request.tenant.id)).model_dump()
    await alerts.change_contacts(request.engine, request.caller, _CONTACTS.parse_edit(request, Contacts, stored))
    return request.done("Saved.")


@router.page(_CHANNELS + "/new/{gateway}", "owner")
async def new(request: ConsoleRequest, gateway: str) -> Response:
    form = _form(request, gateway)
    return request.render("setup/form.html", title=_TITLES[gateway], back=(_PATH, "Messages"), form=form, stored=None)


@router.action(_CHANNELS + "/new/{gateway}", "owner")
async def create(request: ConsoleRequest, gateway: str) -> Response:
    form = _form(request, gateway).parse(request, gateway=gateway)
    form.name = form.name or _TITLES[gateway]
    made = await channels.create(request.engine, request.caller, form)
    return request.done("Saved. Now send yourself a test.", f"{_CHANNELS}/{made.id}")


@router.page(_CHANNELS + "/{id}", "owner")
async def show(request: ConsoleRequest, id: str) -> Response:
    channel = await channels.get(request.db, request.tenant.id, id)
    return request.render(
        "setup/channel.html",
        channel=channel,
        troubles=_TROUBLES,
        test_form=_TEST_FORMS[channel.medium],
        form=_form(request, channel.gateway, is_new=False),
        stored=_stored(channel),
    )


@router.action(_CHANNELS + "/{id}", "owner")
async def change(request: ConsoleRequest, id: str) -> Response:
    channel = await channels.get(request.db, request.tenant.id, id)
    form = _form(request, channel.gateway, is_new=False).parse_edit(request, ChannelChange, _stored(channel))
    await channels.change(request.engine, request.caller, id, form)
    return request.done("Saved.")


@router.action(_CHANNELS + "/{id}/switch", "owner")
async def switch(request: ConsoleRequest, id: str) -> Response:
    if not request.text("enabled"):
        await confirming.ask(request, await questions.disable_channel(request, id))
    await channels.change(request.engine, request.caller, id, ChannelChange(enabled=bool(request.text("enabled"))))
    return request.done("Saved.")


@router.action(_CHANNELS + "/{id}/test", "owner")
async def try_out(request: ConsoleRequest, id: str) -> Response:
    form = _TEST_FORMS[(await channels.get(request.db, request.tenant.id, id)).medium]
    outcome = await channels.try_out(request.engine, request.caller, id, form.parse(request))
    if outcome.result != "sent":
        raise Conflict(f"{_TROUBLES[outcome.result]} {outcome.detail or ''}")
    return request.done("The gateway accepted the message.")
