from collections.abc import AsyncIterator
from datetime import datetime

from risiti.infra.db import Sql
from risiti.tenants.attention import Item

_TROUBLES = {
    "credit": ("channel.no_credit", "has no credit left", "Top it up"),
    "config": ("channel.misconfigured", "is set up wrongly", "Correct its settings"),
    "outage": ("channel.failing", "is down", "Ask whoever runs it"),
    "unknown": ("channel.failing", "does not say whether it sends", "Ask whoever runs it"),
}


async def channels(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT id, name, medium, last_failure, failed_at, failing_since FROM channels
           LEFT JOIN evidence ON (evidence.tenant_id, subject_id) = ($1, id)
           WHERE channels.tenant_id = $1 AND enabled AND failed_at IS NOT NULL""",
        tenant_id,
    ):
        kind, trouble, remedy = _TROUBLES[row["last_failure"]["result"]]
        what = "SMS gateway" if row["medium"] == "sms" else "mail server"
        yield Item(
            kind=kind,
            subject=row["id"],
            since=row["failing_since"] or row["failed_at"],
            summary=f"The {what} {row['name']} {trouble}, so customers may get no receipts or reminders.",
            advice=f"{remedy}, then send a test.",
            link=f"/console/setup/messages/channels/{row['id']}",
            # Only once a customer's message has failed. An alert that cannot be sent raises no other.
            is_alerting=bool(row["failing_since"]),
        )
