from typing import Annotated

from risiti.api.hashing import hashed
from risiti.api.params import (
    Filter,
    TheCaller,
    TheEngine,
    ThePage,
    TheSlice,
    filtered_by,
    router_for,
)
from risiti.features.messages import alerts, channels, messages, templates
from risiti.features.messages.alerts import AlertView, Contacts
from risiti.features.messages.channels import ChannelChange, ChannelView, NewChannel, Trial
from risiti.features.messages.gateways.gateway import Outcome
from risiti.features.messages.messages import MessageView
from risiti.features.messages.templates import Preview, Template, TemplateChange
from risiti.infra.db import Page, Paging

router = router_for("Messages")


@router.post("/channels", status_code=201)
@hashed(salted=True)
async def create_channel(engine: TheEngine, caller: TheCaller, form: NewChannel) -> ChannelView:
    return await channels.create(engine, caller, form)


@router.get("/channels")
async def list_channels(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[ChannelView]:
    return await channels.find(engine.db, caller.tenant.id, paging)


@router.get("/channels/{id}")
async def get_channel(engine: TheEngine, caller: TheCaller, id: str) -> ChannelView:
    return await channels.get(engine.db, caller.tenant.id, id)


@router.patch("/channels/{id}")
async def change_channel(engine: TheEngine, caller: TheCaller, id: str, form: ChannelChange) -> ChannelView:
    return await channels.change(engine, caller, id, form)


@router.post("/channels/{id}/test")
async def test_channel(engine: TheEngine, caller: TheCaller, id: str, form: Trial) -> Outcome:
    """Sends one message now, through this channel alone, and says how that went."""
    return await channels.try_out(engine, caller, id, form)


@router.get("/messages")
async def list_messages(
    engine: TheEngine,
    caller: TheCaller,
    paging: Annotated[Paging, filtered_by("customer")],
    status: messages.Status | None = None,
    kind: messages.Kind | None = None,
    about: Filter = None,
) -> Page[MessageView]:
    return await messages.find(engine.db, caller.tenant.id, paging, status, kind, about)


@router.get("/messages/{id}")
async def get_message(engine: TheEngine, caller: TheCaller, id: str) -> MessageView:
    return await messages.get(engine.db, caller.tenant.id, id)


@router.get("/message-templates")
async def list_templates(engine: TheEngine, caller: TheCaller, part: TheSlice) -> Page[Template]:
    return part.of(await templates.every(engine.db, caller.tenant.id))


@router.get("/message-templates/{name}")
async def get_template(engine: TheEngine, caller: TheCaller, name: str) -> Template:
    return await templates.get(engine.db, caller.tenant.id, name)


@router.patch("/message-templates/{name}")
async def change_template(engine: TheEngine, caller: TheCaller, name: str, form: TemplateChange) -> Template:
    return await templates.change(engine.db, caller.actor, name, form, engine.clock.now())


@router.post("/message-templates/{name}/preview")
async def preview_template(engine: TheEngine, caller: TheCaller, name: str, form: TemplateChange) -> Preview:
    """Fills in sample values. It saves and sends nothing."""
    return await templates.preview(engine.db, caller.tenant, name, form)


@router.get("/alert-contacts")
async def get_alert_contacts(engine: TheEngine, caller: TheCaller) -> Contacts:
    return await alerts.contacts(engine.db, caller.tenant.id)


@router.patch("/alert-contacts")
async def change_alert_contacts(engine: TheEngine, caller: TheCaller, form: Contacts) -> Contacts:
    return await alerts.change_contacts(engine, caller, form)


@router.get("/alerts")
async def list_alerts(engine: TheEngine, caller: TheCaller, paging: ThePage, kind: Filter = None) -> Page[AlertView]:
    return await alerts.find(engine.db, caller.tenant.id, paging, kind)


@router.get("/alerts/{id}")
async def get_alert(engine: TheEngine, caller: TheCaller, id: str) -> AlertView:
    return await alerts.get(engine.db, caller.tenant.id, id)
