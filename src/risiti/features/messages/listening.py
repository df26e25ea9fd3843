"""Which events make messages. A tenant with no channel listens to none, and so gets none of these jobs."""

from datetime import datetime

from risiti import outbox
from risiti.infra.db import Sql, lock_id
from risiti.outbox import NewJob
from risiti.outbox.event_types import EVENT_TYPES, SUBSCRIPTION_EVENTS
from risiti.tenants import attention

RECEIPT_JOB = "message.receipt"
SUBSCRIPTION_JOB = "message.reminder"
ALERT_JOB = "alert.raise"
WATCH_JOB = "alert.watch"

RECEIPT_EVENTS = ["receipt.recorded", "receipt.assigned", "receipt.settled", "receipt.voided"]
# Each is also a kind on the list of what needs attention, which is then read at once.
_TROUBLES = [each for each in EVENT_TYPES if each in attention.KINDS]
# Changes that staff are told of.
ALERTING = {
    "connection.changed": "{by} changed {fields} on {name}. If you did not expect it, check where its money goes.",
    "pay_page.changed": "{by} gave the pay page another connection. If you did not expect it, check where money goes.",
    "second_factor.changed": "{by} {did} the two-step sign-in of {email}. If you did not expect it, have it reset.",
}


async def tune(tx: Sql, tenant_id: str, now: datetime) -> None:
    """Call it after any change to channels or alert contacts."""
    await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id("listening", tenant_id))
    sends = await tx.fetchval("SELECT EXISTS (SELECT FROM channels WHERE tenant_id = $1 AND enabled)", tenant_id)
    alerts = sends and await tx.fetchval(
        "SELECT cardinality(phones || emails) > 0 FROM alert_contacts WHERE tenant_id = $1", tenant_id
    )
    for kind, wanted, types in (
        (RECEIPT_JOB, sends, RECEIPT_EVENTS),
        (SUBSCRIPTION_JOB, sends, SUBSCRIPTION_EVENTS),
        (ALERT_JOB, alerts, [*_TROUBLES, *ALERTING]),
    ):
        if wanted:
            await outbox.listen(tx, tenant_id, kind, "", types)
        else:
            await outbox.stop_listening(tx, tenant_id, kind, "")
    if alerts:
        await outbox.enqueue(
            tx, [NewJob(tenant_id=tenant_id, kind=WATCH_JOB, once="timer", run_at=now, created_at=now)]
        )
