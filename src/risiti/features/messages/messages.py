"""A message is one thing to tell one person, by whichever channel reaches them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import Field

from risiti import outbox
from risiti.common.fields import View
from risiti.common.ids import new_id
from risiti.features.messages.gateways.gateway import Medium, Result
from risiti.infra.db import Page, Paging, Sql, insert_all, one, page
from risiti.outbox import NewJob

SEND_JOB = "message.send"

Kind = Literal["receipt", "receipt_update", "reminder", "expiry", "update", "announcement", "alert"]
Status = Literal["waiting", "sending", "sent", "uncertain", "failed", "withdrawn"]

# One that waits for another try, or has been withdrawn since, may have reached them in an earlier try.
MAY_HAVE_LEFT = """(status IN ('sending', 'sent', 'uncertain')
    OR history @> '[{"result": "unknown"}]' OR history @> '[{"result": "started"}]')"""


@dataclass(slots=True, kw_only=True)
class NewMessage:
    tenant_id: str
    kind: Kind
    once: str
    about_id: str
    customer_id: str | None = None
    phone: str | None = None
    email: str | None = None
    subject: str
    text: str
    subscription_id: str | None = None
    paid_until: datetime | None = None
    says_ended: bool = False
    due_minor: int | None = None
    received_minor: int | None = None
    can_wait: bool = False
    avoid_channel: str | None = None
    created_at: datetime
    id: str = field(default_factory=lambda: new_id("msg"))


class Try(View):
    at: datetime
    channel: str
    medium: Medium
    result: Literal[Result, "started"] = Field(description="`started`: under way, or its worker died.")
    detail: str | None = None


class MessageView(View):
    id: str
    kind: Kind
    status: Status = Field(description="`sent` means that a gateway accepted it, not that it arrived.")
    about: str = Field(validation_alias="about_id", description="The receipt, subscription, bulk action or alert.")
    customer: str | None = Field(validation_alias="customer_id")
    phone: str | None
    email: str | None
    subject: str
    text: str
    history: list[Try]
    created_at: datetime


async def queue(tx: Sql, message: NewMessage) -> str:
    """Returns a note for the history of the job that asked."""
    tenant_id, now = message.tenant_id, message.created_at
    await insert_all(tx, "messages", [message], "ON CONFLICT (tenant_id, once) DO NOTHING")
    id = await tx.fetchval("SELECT id FROM messages WHERE tenant_id = $1 AND once = $2", tenant_id, message.once)
    if id != message.id:
        return f"Already told, in {id}."
    # A lane for each kind, so that no receipt or alert waits behind a wave of reminders.
    job = NewJob(
        tenant_id=tenant_id,
        kind=SEND_JOB,
        lane=message.kind,
        subject_id=message.about_id,
        payload={"message": id},
        run_at=now,
        created_at=now,
    )
    await outbox.enqueue(tx, [job])
    return f"Queued {id}."


async def get(db: Sql, tenant_id: str, id: str) -> MessageView:
    return MessageView.model_validate(await one(db, "message", "messages", tenant_id, id))


async def find(
    db: Sql, tenant_id: str, paging: Paging, status: Status | None, kind: Kind | None, about: str | None
) -> Page[MessageView]:
    where = {"status = ?": status, "kind = ?": kind, "about_id = ?": about}
    return await page(db, MessageView.model_validate, "messages", tenant_id, paging, where)
