"""All that happened to one payment, payout or receipt, in order, read back from the database."""

from datetime import datetime
from itertools import pairwise
from typing import Any, Literal

from risiti.common.fields import View
from risiti.errors import NotFound
from risiti.infra.db import Sql


class Step(View):
    at: datetime
    kind: Literal["notice", "entry", "change", "event", "job"]
    id: str
    data: dict[str, Any]


_RELATED = """
    WITH origin AS (
        SELECT unnest(ARRAY[id, payment_id, reverses_id]) AS id FROM receipts WHERE tenant_id = $1 AND id = $2
        UNION SELECT unnest(ARRAY[id, receipt_id]) FROM payouts WHERE tenant_id = $1 AND id = $2
        UNION SELECT id FROM payments WHERE tenant_id = $1 AND id = $2),
    payment AS (SELECT id, order_id FROM payments WHERE tenant_id = $1 AND id = ANY (ARRAY (TABLE origin))),
    own AS (
        SELECT id FROM receipts WHERE tenant_id = $1 AND id = ANY (ARRAY (TABLE origin))
        UNION SELECT id FROM receipts WHERE tenant_id = $1 AND payment_id = (SELECT id FROM payment)),
    receipt AS (
        SELECT id, order_id, payout_id FROM receipts WHERE tenant_id = $1 AND id = ANY (ARRAY (TABLE own))
        UNION
        SELECT id, order_id, payout_id FROM receipts WHERE tenant_id = $1 AND reverses_id = ANY (ARRAY (TABLE own)))
    SELECT ARRAY (
        TABLE origin
        UNION SELECT order_id FROM payment
        UNION SELECT unnest(ARRAY[id, order_id, payout_id]) FROM receipt
        UNION SELECT id FROM payouts WHERE tenant_id = $1 AND refund_of = ANY (ARRAY (TABLE own))
        UNION SELECT id FROM reviews WHERE tenant_id = $1 AND payout_id = $2
        UNION SELECT id FROM reviews WHERE tenant_id = $1 AND receipt_id = ANY (ARRAY (SELECT id FROM receipt)))"""

CHANGE = """json_build_object(
    'subject', subject_id, 'before', before, 'after', after, 'note', note, 'actor', actor, 'address', address,
    'decision', CASE after WHEN 'resolved' THEN (
        SELECT resolution FROM reviews WHERE tenant_id = $1 AND id = subject_id) END)"""
"""The data of a step that is a line of the audit trail."""

# Time is taken back by a job, some time after its money has left the customer's credit. So the first take-back after
# this money left is its own, unless other money left in between.
_TAKEN_BACK = """
    SELECT first.* FROM (
        SELECT debit, created_at FROM entries WHERE tenant_id = $1 AND receipt_id = ANY ($2)
        UNION SELECT debit, created_at FROM entries WHERE tenant_id = $1 AND cause_id = ANY ($2)) AS loss,
    LATERAL (
        SELECT line.subject_id AS id, line.created_at AS at FROM subscriptions, LATERAL (
            SELECT * FROM audit WHERE tenant_id = $1 AND subject_id = subscriptions.id OFFSET 0) AS line
        WHERE subscriptions.tenant_id = $1 AND customer_id = substring(loss.debit FROM '^customer:(.*)')
          AND line.created_at >= loss.created_at AND line.note ~ '^[^:]* returned, as [^:]*(taken back|by mistake)$'
        ORDER BY line.created_at FETCH FIRST ROW WITH TIES) AS first
    WHERE NOT EXISTS (
        SELECT FROM entries WHERE tenant_id = $1 AND debit = loss.debit AND debit LIKE 'customer:%'
            AND credit <> 'service' AND created_at > loss.created_at AND created_at < first.at)"""

# What a receipt did to a subscription is written in the commit, and so at the moment, of its `receipt.settled`.
# In the same way, a write-off is known by the moment at which it closed the review of the receipt's debt.
_STEPS = f"""
    WITH own AS (SELECT * FROM events WHERE tenant_id = $1 AND subject_id = ANY ($2)),
    taken_back AS (SELECT DISTINCT * FROM ({_TAKEN_BACK}) AS moments),
    settled AS (
        SELECT data ->> 'subscription' AS id, created_at AS at FROM own WHERE type = 'receipt.settled'
        UNION TABLE taken_back),
    event AS (
        TABLE own
        UNION ALL SELECT news.* FROM settled, LATERAL (
            SELECT * FROM events WHERE tenant_id = $1 AND subject_id = settled.id AND created_at = settled.at OFFSET 0
        ) AS news)
    SELECT created_at AS at, 'notice' AS kind, id, id AS position, json_build_object(
        'kind', kind, 'route', route, 'outcome', outcome, 'address', address, 'actor', actor,
        'connection', connection_id) AS data
    FROM notices WHERE tenant_id = $1 AND id = ANY (ARRAY (
        SELECT id FROM notices WHERE tenant_id = $1 AND receipt_id = ANY ($2)
        UNION SELECT id FROM notices WHERE tenant_id = $1 AND subject_id = ANY ($2)))
    UNION ALL
    SELECT created_at, 'entry', id, id, json_build_object(
        'debit', debit, 'credit', credit, 'amount_minor', amount_minor, 'currency', currency, 'memo', memo)
    FROM entries WHERE tenant_id = $1 AND id = ANY (ARRAY (
        SELECT id FROM entries WHERE tenant_id = $1 AND receipt_id = ANY ($2)
        UNION SELECT id FROM entries WHERE tenant_id = $1 AND cause_id = ANY ($2)
        UNION SELECT bought.id FROM settled, LATERAL (
            SELECT id FROM entries WHERE tenant_id = $1 AND cause_id = settled.id AND created_at = settled.at OFFSET 0
        ) AS bought))
    UNION ALL
    SELECT created_at, 'change', id, id, {CHANGE}
    FROM (
        SELECT * FROM audit WHERE tenant_id = $1 AND subject_id = ANY ($2)
        UNION ALL SELECT line.* FROM taken_back, LATERAL (
            SELECT * FROM audit WHERE tenant_id = $1 AND subject_id = taken_back.id AND created_at = taken_back.at
            OFFSET 0) AS line
        UNION ALL SELECT write_off.* FROM reviews, LATERAL (
            SELECT * FROM audit WHERE tenant_id = $1 AND subject_id = reviews.customer_id AND after = 'adjusted'
                AND created_at = reviews.resolved_at OFFSET 0) AS write_off
        WHERE reviews.tenant_id = $1 AND reviews.id = ANY ($2) AND reviews.kind = 'negative_balance') AS changes
    UNION ALL
    SELECT created_at, 'event', id, coalesce(position, id), json_build_object(
        'type', type, 'data', CASE WHEN type IN ('receipt.settled', 'review.opened') THEN data END)
    FROM event
    UNION ALL
    SELECT coalesce(job.finished_at, (job.history -> -1 ->> 'at')::timestamptz, job.created_at), 'job', job.id, job.id,
           json_build_object('kind', job.kind, 'lane', job.lane, 'status', job.status, 'history', job.history,
                             'event', event.type, 'run_at', job.run_at,
                             'message', CASE WHEN job.kind = 'message.send' THEN job.payload -> 'message' END)
    FROM jobs AS job LEFT JOIN event ON event.id = job.subject_id
    WHERE job.tenant_id = $1 AND job.subject_id = ANY ($2 || ARRAY (SELECT id FROM event))"""


async def related_to(db: Sql, tenant_id: str, id: str) -> list[str]:
    """The ids of the payment, order, receipts, payouts and reviews that share its story."""
    return [each for each in await db.fetchval(_RELATED, tenant_id, id) if each]


async def timeline(db: Sql, tenant_id: str, id: str) -> list[Step]:
    related = await related_to(db, tenant_id, id)
    if not related:
        raise NotFound("payment, payout or receipt", id)
    rows = await db.fetch(_STEPS, tenant_id, related)
    # A commit bears the time at which it began to wait for its locks. Ids keep the order in which things were decided.
    in_order = sorted(rows, key=lambda row: (row["kind"] == "job", row["position"].partition("_")[2]))
    steps = [Step.model_validate(dict(row)) for row in in_order]
    for earlier, later in pairwise(step for step in steps if step.kind != "job"):
        later.at = max(earlier.at, later.at)
    return sorted(steps, key=lambda step: step.at)
