"""An SMS that the owner writes to many customers, such as news of an outage."""

from collections.abc import Sequence
from datetime import datetime

from risiti.features.messages import messages, templates
from risiti.features.messages.messages import NewMessage
from risiti.features.messages.templates import Template
from risiti.infra.db import Sql, one
from risiti.tenants.tenants import Tenant

_BLANKS = ("business", "name", "account")


def check(text: str) -> None:
    templates.check_blanks("text", text, _BLANKS)


def text_for(tenant: Tenant, text: str, name: str, account: str) -> str:
    template = Template(name="announcement", subject="", text=text, enabled=True, blanks=_BLANKS)
    return template.fill(tenant, {"name": name, "account": account})[1]


async def can_send(db: Sql, tenant_id: str) -> bool:
    query = "SELECT true FROM channels WHERE tenant_id = $1 AND enabled AND medium = 'sms' LIMIT 1"
    return bool(await db.fetchval(query, tenant_id))


async def queue(tx: Sql, tenant_id: str, about_id: str, customer_id: str, text: str, now: datetime) -> bool:
    """False if the customer has no phone. It goes to an imported customer too, since a person asked for it."""
    if phone := (await one(tx, "customer", "customers", tenant_id, customer_id))["phone"]:
        message = NewMessage(
            tenant_id=tenant_id,
            kind="announcement",
            once=f"{about_id}:{customer_id}",
            about_id=about_id,
            customer_id=customer_id,
            phone=phone,
            subject="",
            text=text,
            created_at=now,
        )
        await messages.queue(tx, message)
    return bool(phone)


async def count_to_be_updated(db: Sql, tenant_id: str, subscription_ids: Sequence[str]) -> int:
    """How many of these would be texted if their end moved: those who have been told one."""
    rows = await db.fetch(
        """SELECT DISTINCT customer_id, subscription_id FROM messages
           WHERE tenant_id = $1 AND subscription_id = ANY ($2) AND status <> 'failed' AND paid_until IS NOT NULL""",
        *(tenant_id, subscription_ids),
    )
    return len(rows)
