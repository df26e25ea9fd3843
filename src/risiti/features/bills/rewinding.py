"""Corrects bills that were made while the clock was ahead. Their payments seemed to have come before them."""

from risiti.features.bills.bills import FOLLOW_JOB
from risiti.infra.db import Sql
from risiti.outbox import enqueue
from risiti.outbox.events import job_for
from risiti.outbox.leaps import SLACK, Leap

_REDATE = """
    WITH redated AS (
        UPDATE bills SET created_at = least(created_at - $1::interval, $2) WHERE created_at > $3
        RETURNING tenant_id, order_id)
    SELECT events.tenant_id, events.id FROM redated JOIN receipts USING (tenant_id, order_id)
    JOIN events ON (events.tenant_id, events.subject_id) = (receipts.tenant_id, receipts.id)
    WHERE events.type IN ('receipt.recorded', 'receipt.assigned')"""


async def rewind(tx: Sql, leap: Leap) -> None:
    """The leap's length is not exact, and a bill must not end up later than its payment, so it goes further back."""
    if leap.is_certain:
        paid = await tx.fetch(_REDATE, leap.length + SLACK, leap.now, leap.future)
        await enqueue(tx, [job_for(tenant_id, event_id, FOLLOW_JOB, "", leap.now) for tenant_id, event_id in paid])
