"""Tells a customer that a receipt which they were sent has been voided, corrected or moved to someone else."""

from dataclasses import replace
from datetime import timedelta

from risiti.common.money import Money
from risiti.features.messages import receipt_messages
from risiti.features.messages.messages import MAY_HAVE_LEFT
from risiti.features.messages.recipient import Draft, Recipient
from risiti.features.subscriptions.model import RECEIPT_JOB
from risiti.infra.db import Row, Sql
from risiti.outbox import Later, events

_CHANGES = ["receipt.assigned", "receipt.voided"]
_MINUTE = timedelta(minutes=1)

_THEIRS = "CASE WHEN receipts.customer_id = $2 AND merged_into IS NULL THEN amount_minor ELSE 0 END"

# A void receipt is merged into itself. One that is merged into another is a duplicate, and its money did come.
_CHANGED_RECEIPTS = f"""
    SELECT receipts.*, {_THEIRS} AS theirs_minor, told.* FROM (
        SELECT about_id, count(*) AS messages,
               (array_agg(received_minor ORDER BY serial DESC))[1] AS written_minor,
               (array_agg(received_minor ORDER BY serial DESC)
                   FILTER (WHERE status = 'waiting' OR {MAY_HAVE_LEFT}))[1] AS told_minor
        FROM messages WHERE tenant_id = $1 AND customer_id = $2 AND received_minor IS NOT NULL GROUP BY about_id
    ) AS told JOIN receipts ON (receipts.tenant_id, receipts.id) = ($1, about_id)
    WHERE coalesce(merged_into, id) = id AND coalesce(told_minor, written_minor) <> {_THEIRS}
      AND (told_minor IS NOT NULL OR {_THEIRS} > reversed_minor)
      AND EXISTS (
          SELECT FROM events WHERE tenant_id = $1 AND subject_id = about_id AND type = ANY ($3) AND created_at > $4)
    ORDER BY id"""


async def customers_told_of(db: Sql, tenant_id: str, receipt_id: str | None) -> set[str]:
    query = "SELECT customer_id FROM messages WHERE tenant_id = $1 AND about_id = $2 AND received_minor IS NOT NULL"
    return {row["customer_id"] for row in await db.fetch(query, tenant_id, receipt_id)}


async def withdraw_unsent(to: Recipient) -> None:
    """A message that has not left needs no second one to put it right."""
    await to.tx.execute(
        f"""UPDATE messages SET status = 'withdrawn' FROM receipts
            WHERE (messages.tenant_id, messages.customer_id, status) = ($1, $2, 'waiting') AND NOT {MAY_HAVE_LEFT}
              AND (receipts.tenant_id, receipts.id) = ($1, about_id) AND received_minor <> {_THEIRS}""",
        *(to.tenant_id, to.customer["id"]),
    )


async def changed_receipts(to: Recipient) -> list[Row]:
    """Those that are no longer as the customer was told. It waits until their subscriptions have followed."""
    since = to.now - receipt_messages.STILL_NEWS
    receipts = list(await to.tx.fetch(_CHANGED_RECEIPTS, to.tenant_id, to.customer["id"], _CHANGES, since))
    if receipts and to.lines:
        ids = [receipt["id"] for receipt in receipts]
        if unfollowed := await events.unhandled(to.tx, to.tenant_id, ids, _CHANGES, [RECEIPT_JOB]):
            is_held_up = to.now - unfollowed[0].timestamp > _MINUTE
            raise Later(to.now + _MINUTE if is_held_up else to.now)
    return receipts


async def draft_for(to: Recipient, receipt: Row) -> Draft:
    thanks = await receipt_messages.thanks_for(to, receipt, receipt["messages"])
    draft = replace(thanks, kind="receipt_update", received_minor=receipt["theirs_minor"])
    if not receipt["told_minor"]:  # The first message never left, or the money has been moved back to them.
        return draft
    told = Money(receipt["told_minor"], receipt["currency"])
    if receipt["theirs_minor"]:
        return replace(draft, template="receipt_corrected", values=draft.values | {"wrong_amount": told})
    template = "receipt_voided" if receipt["merged_into"] else "receipt_moved"
    return replace(draft, template=template, values=draft.values | {"amount": told})
