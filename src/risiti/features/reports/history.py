"""All that happened to one customer, newest first."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from risiti.common.fields import View
from risiti.features.reports.timeline import CHANGE
from risiti.infra.db import Page, Paging, Sql


class HistoryStep(View):
    at: datetime
    kind: Literal["receipt", "payout", "change", "message", "unsent"]
    id: str
    data: dict[str, Any]


# A receipt concerns everyone who has or had its money.
_THEIR_RECEIPTS = """
    SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = $2
    UNION SELECT receipt_id FROM entries
          WHERE tenant_id = $1 AND debit = 'customer:' || $2 AND debit LIKE 'customer:%'"""

_MESSAGE = """SELECT created_at AS at, 'message' AS kind, id, id AS position, json_build_object(
    'kind', kind, 'status', status, 'to', coalesce(phone, email), 'text', text, 'last_try', history -> -1) AS data"""

# Money in that no message is about, and that none is being written for. The job that chose not to write one says why,
# until it is pruned. With no channel, there was no job.
_UNTOLD = """
    SELECT greatest(receipt.created_at, job.at), 'unsent', receipt.id, coalesce(job.id, receipt.id || 'z'),
           json_build_object('notes', coalesce(job.notes, '{}'), 'had_channel', EXISTS (
               SELECT FROM channels WHERE tenant_id = $1 AND enabled AND created_at <= receipt.created_at))
    FROM receipt, LATERAL (
        SELECT max(jobs.id) AS id, max(finished_at) AS at, bool_or(status <> 'done') AS is_open,
               array_agg(history -> -1 ->> 'note' ORDER BY jobs.id DESC) AS notes
        FROM events, LATERAL (SELECT * FROM jobs WHERE tenant_id = $1 AND subject_id = events.id OFFSET 0) AS jobs
        WHERE events.tenant_id = $1 AND events.subject_id = receipt.id AND kind = 'message.receipt') AS job
    WHERE leg = 'in' AND receipt.customer_id = coalesce($2, receipt.customer_id) AND job.is_open IS NOT true
      AND NOT EXISTS (SELECT FROM messages
          WHERE tenant_id = $1 AND about_id = receipt.id AND customer_id = receipt.customer_id OFFSET 0)"""

_ABOUT_RECEIPTS = f"""
    WITH receipt AS (SELECT * FROM receipts WHERE tenant_id = $1 AND id = ANY ($3))
    {_MESSAGE} FROM messages WHERE tenant_id = $1 AND about_id = ANY ($3)
    UNION ALL {_UNTOLD}"""

# The reason for moving or voiding a receipt is a line of its own, written in the same commit. Suspending and cancelling
# have a line that says who and why, so the change of status that follows is left out.
_CHANGES = """
    SELECT id, subject_id, before, after, actor, address, created_at, previous = 'cut off' AS was_cut_off,
           coalesce(note, (SELECT min(reason.note) FROM audited AS reason WHERE
               (reason.subject_id, reason.created_at, reason.after) = (audited.subject_id, audited.created_at, 'note')
           )) AS note
    FROM audited WHERE CASE split_part(subject_id, '_', 1)
        WHEN 'cus' THEN after IN ('adjusted', 'changed')
        WHEN 'ord' THEN after = 'paid from credit'
        WHEN 'sub' THEN after NOT IN ('suspended', 'cancelled', 'automatic bills')
            AND coalesce(before, '') NOT IN ('suspended', 'cancelled')
        WHEN 'rct' THEN after IN ('corrected', 'reversed', 'reversal undone', 'voided')
            OR (after ~ '^(cus|ord)_' AND actor <> 'engine' AND notice_id IS NULL)
    END"""

_HISTORY = f"""
    WITH receipt AS (SELECT * FROM receipts WHERE tenant_id = $1 AND id = ANY (ARRAY ({_THEIR_RECEIPTS}))),
    subscription AS (SELECT id FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2),
    subjects AS (
        SELECT $2::text AS id UNION ALL TABLE subscription UNION ALL SELECT id FROM receipt
        UNION ALL SELECT id FROM orders WHERE tenant_id = $1 AND customer_id = $2),
    audited AS (
        SELECT line.*, lag(after) OVER (PARTITION BY subject_id, note IS NULL ORDER BY line.id) AS previous
        FROM subjects,
             LATERAL (SELECT * FROM audit WHERE tenant_id = $1 AND subject_id = subjects.id OFFSET 0) AS line),
    -- A refund is shown as a payout, and not again as the receipt of the money that left.
    moved AS (
        TABLE receipt
        UNION SELECT back.* FROM receipt, LATERAL (
            SELECT * FROM receipts WHERE tenant_id = $1 AND reverses_id = receipt.id
                AND payout_id IS NULL AND route <> 'staff' OFFSET 0) AS back),
    payout AS (
        SELECT id FROM payouts WHERE tenant_id = $1 AND customer_id = $2
        UNION SELECT id FROM payouts WHERE tenant_id = $1 AND refund_of = ANY (ARRAY (SELECT id FROM receipt))),
    steps AS (
        {_MESSAGE} FROM messages WHERE tenant_id = $1 AND customer_id = $2
        UNION ALL {_UNTOLD}
        UNION ALL
        SELECT job.finished_at, 'unsent', job.id, job.id,
               json_build_object('notes', ARRAY[job.history -> -1 ->> 'note'], 'had_channel', true)
        FROM subscription,
             LATERAL (SELECT id FROM events WHERE tenant_id = $1 AND subject_id = subscription.id OFFSET 0) AS event,
             LATERAL (SELECT * FROM jobs WHERE tenant_id = $1 AND subject_id = event.id OFFSET 0) AS job
        WHERE job.kind = 'message.reminder' AND job.status = 'done'
          AND job.history -> -1 ->> 'note' ~ '^The (customer has no phone|template \\w+ is disabled)'
        UNION ALL
        SELECT created_at, 'change', id, id, ({CHANGE}::jsonb || jsonb_build_object('was_cut_off', was_cut_off))::json
        FROM ({_CHANGES}) AS changes
        UNION ALL
        SELECT created_at, 'receipt', id, id, json_build_object(
            'leg', leg, 'direction', direction, 'number', number, 'amount_minor', amount_minor, 'currency', currency,
            'connection', connection_id, 'order', order_reference, 'payer', payer_name, 'occurred_at', occurred_at,
            'is_void', merged_into IS NOT NULL, 'is_moved', leg = 'in' AND customer_id IS DISTINCT FROM $2,
            'reversed_minor', reversed_minor, 'actor', CASE WHEN route = 'staff' THEN (
                SELECT actor FROM notices WHERE tenant_id = $1 AND receipt_id = moved.id ORDER BY id LIMIT 1) END)
        FROM moved
        UNION ALL
        SELECT created_at, 'payout', id, id, json_build_object(
            'kind', kind, 'status', status, 'amount_minor', amount_minor, 'currency', currency, 'reason', reason,
            'actor', (SELECT actor FROM audit WHERE tenant_id = $1 AND subject_id = payouts.id ORDER BY id LIMIT 1))
        FROM payouts WHERE tenant_id = $1 AND id = ANY (ARRAY (TABLE payout)))
    SELECT * FROM (SELECT *, split_part(position, '_', 2) COLLATE "C" AS place FROM steps) AS placed
    WHERE $3::text IS NULL OR place < $3 ORDER BY place DESC LIMIT $4"""


async def of_customer(db: Sql, tenant_id: str, customer_id: str, paging: Paging) -> Page[HistoryStep]:
    """In the order in which things were decided, which is that of their ids after the prefix."""
    rows = await db.fetch(_HISTORY, tenant_id, customer_id, paging.cursor, paging.limit + 1)
    shown = rows[: paging.limit]
    return Page(
        data=[HistoryStep.model_validate(dict(row)) for row in shown],
        next_cursor=shown[-1]["place"] if len(rows) > len(shown) else None,
    )


async def messages_about(db: Sql, tenant_id: str, receipt_ids: Sequence[str]) -> list[HistoryStep]:
    """What customers were told of these receipts, or why they were told nothing."""
    rows = await db.fetch(_ABOUT_RECEIPTS, tenant_id, None, receipt_ids)
    return [HistoryStep.model_validate(dict(row)) for row in rows]
