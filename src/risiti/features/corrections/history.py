"""The corrections that concern one customer, read from the audit trail."""

from risiti.books.views import ChangeView
from risiti.infra.db import Sql

# A receipt concerns everyone who has or had its money. The reason for moving or voiding one is a line of its own,
# written in the same commit. A subscription's lines are told apart by the words that `subscriptions.py` gives them.
_CORRECTIONS = """
    WITH subjects AS (
        SELECT $2::text AS id
        UNION SELECT id FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2
        UNION SELECT id FROM orders WHERE tenant_id = $1 AND customer_id = $2
        UNION SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = $2
        UNION SELECT receipt_id FROM entries
              WHERE tenant_id = $1 AND debit = 'customer:' || $2 AND debit LIKE 'customer:%'),
    lines AS (
        SELECT line.* FROM subjects,
        LATERAL (SELECT * FROM audit WHERE tenant_id = $1 AND subject_id = subjects.id OFFSET 0) AS line)
    SELECT id, subject_id, before, after, actor, address, notice_id, created_at,
           coalesce(note, (SELECT min(reason.note) FROM lines AS reason
               WHERE (reason.subject_id, reason.created_at, reason.after) = (lines.subject_id, lines.created_at, 'note')
           )) AS note
    FROM lines WHERE CASE split_part(subject_id, '_', 1)
        WHEN 'cus' THEN after = 'adjusted'
        WHEN 'ord' THEN after = 'paid from credit'
        WHEN 'sub' THEN note LIKE 'given: %' OR note LIKE 'the end was set: %' OR (after = 'changed' AND note LIKE '{%')
        WHEN 'rct' THEN after IN ('corrected', 'reversed', 'reversal undone') OR (after = 'voided' AND note IS NULL)
            OR (after ~ '^(cus|ord)_' AND actor <> 'engine' AND notice_id IS NULL)
    END
    ORDER BY id DESC LIMIT $3"""


async def of_customer(db: Sql, tenant_id: str, customer_id: str, limit: int) -> list[ChangeView]:
    """Newest first."""
    return [ChangeView.model_validate(dict(row)) for row in await db.fetch(_CORRECTIONS, tenant_id, customer_id, limit)]
