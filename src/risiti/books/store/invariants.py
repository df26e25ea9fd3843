"""Recomputes the invariants from the stored data, trusting none of the code that wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass

from risiti.infra.db import Database

_EXAMPLES = 10

# Every entry as two signed lines, so that a balance is a plain sum.
_LINES = """(
    SELECT tenant_id, receipt_id, cause_id, currency, credit AS account, amount_minor FROM entries
    UNION ALL SELECT tenant_id, receipt_id, cause_id, currency, debit, -amount_minor FROM entries) AS lines"""

_RESTS = "(account IN ('suspense', 'others', 'sales') OR account ~ '^(customer|order):')"

# Each query gives (tenant_id, id) for every row that breaks its invariant.
INVARIANTS = {
    "Each receipt moved its provider's account by its amount, less its fee, and a void one by nothing": f"""
        SELECT tenant_id, id FROM receipts LEFT JOIN (
            SELECT tenant_id, receipt_id AS id, currency, -sum(amount_minor) AS moved FROM {_LINES}
            WHERE account LIKE 'provider:%' OR account = 'cash' GROUP BY 1, 2, 3) AS ledger
        USING (tenant_id, id, currency)
        WHERE coalesce(moved, 0) <> CASE WHEN merged_into IS NOT NULL THEN 0
            WHEN direction = 'in' THEN amount_minor - fee_minor ELSE -amount_minor - fee_minor END""",
    "Only a receipt, a settlement, an opening or an adjustment moves a provider's account, in its own currency": """
        SELECT entries.tenant_id, entries.id FROM entries
        LEFT JOIN receipts ON (receipts.tenant_id, receipts.id) = (entries.tenant_id, receipt_id)
        WHERE receipts.currency <> entries.currency OR (receipt_id IS NULL
            AND coalesce(cause_id, '') !~ '^(stl|con|bad)_'
            AND (debit LIKE 'provider:%' OR credit LIKE 'provider:%' OR 'cash' IN (debit, credit)))""",
    "No account has given back more of a receipt than it got": f"""
        SELECT tenant_id, receipt_id FROM {_LINES}
        WHERE receipt_id IS NOT NULL AND {_RESTS}
        GROUP BY tenant_id, receipt_id, account HAVING sum(amount_minor) < 0""",
    "Each receipt has a key, and a void one has none": """
        SELECT tenant_id, id FROM receipts WHERE (merged_into IS NULL) <> EXISTS (
            SELECT FROM receipt_keys AS keys WHERE (keys.tenant_id, receipt_id) = (receipts.tenant_id, id))""",
    "No two receipts share a key or a network's code": """
        SELECT tenant_id, min(receipt_id) FROM receipt_keys GROUP BY tenant_id, leg, key HAVING count(*) > 1
        UNION ALL
        SELECT tenant_id, min(id) FROM receipts WHERE network_code IS NOT NULL AND merged_into IS NULL
        GROUP BY tenant_id, leg, direction, network, network_code HAVING count(*) > 1""",
    "No money is booked on two connections to one gateway": """
        SELECT later.tenant_id, later.id FROM receipts AS later
        JOIN receipts AS earlier USING (tenant_id, number, leg, direction, amount_minor, currency)
        JOIN connections AS ours ON ours.id = later.connection_id
        JOIN connections AS theirs ON theirs.id = earlier.connection_id AND theirs.provider = ours.provider
        WHERE ours.provider IN ('paystack', 'monnify', 'flutterwave') AND ours.id <> theirs.id
            AND earlier.id < later.id AND coalesce(earlier.merged_into, later.merged_into) IS NULL
            AND NOT EXISTS (  -- Two ids from one issuer are two movements.
                SELECT split_part(key, ':', 1) FROM receipt_keys AS keys
                WHERE keys.tenant_id = later.tenant_id AND receipt_id IN (earlier.id, later.id)
                GROUP BY 1 HAVING count(DISTINCT receipt_id) = 2)
            AND NOT EXISTS (SELECT FROM reviews WHERE reviews.tenant_id = later.tenant_id
                AND receipt_id IN (earlier.id, later.id) AND resolution = 'not_the_same')
        UNION SELECT tenant_id, receipt_id FROM reviews WHERE kind = 'booked_twice' AND status = 'open'""",
    "Each receipt was booked by a stored notice, of itself or of its return": """
        SELECT tenant_id, id FROM receipts WHERE NOT (leg = 'out' AND reversed_minor > 0) AND NOT EXISTS (
            SELECT FROM notices
            WHERE (notices.tenant_id, receipt_id) = (receipts.tenant_id, receipts.id) AND outcome = 'booked')""",
    "Money in suspense has an open review": f"""
        SELECT tenant_id, receipt_id FROM (
            SELECT tenant_id, receipt_id FROM {_LINES} WHERE account = 'suspense'
            GROUP BY 1, 2 HAVING sum(amount_minor) > 0) AS waiting
        WHERE NOT EXISTS (SELECT FROM reviews
            WHERE (reviews.tenant_id, reviews.receipt_id, status) = (waiting.tenant_id, waiting.receipt_id, 'open'))""",
    "An order's paid_minor is what the ledger holds for it": f"""
        SELECT tenant_id, id FROM orders LEFT JOIN (
            SELECT tenant_id, substr(account, 7) AS id, currency, sum(amount_minor) AS held FROM {_LINES}
            WHERE account LIKE 'order:%' AND cause_id IS NULL GROUP BY 1, 2, 3) AS ledger
        USING (tenant_id, id, currency)
        WHERE coalesce(held, 0) <> paid_minor""",
    "An order names each receipt that has paid toward it, and no other": f"""
        SELECT DISTINCT tenant_id, id FROM (
            SELECT tenant_id, substr(account, 7) AS id, receipt_id, amount_minor FROM {_LINES}
            WHERE account LIKE 'order:%' AND receipt_id IS NOT NULL AND cause_id IS NULL
            UNION ALL SELECT tenant_id, id, key, -value::bigint FROM orders, json_each_text(receipts)) AS sides
        GROUP BY tenant_id, id, receipt_id HAVING sum(amount_minor) <> 0""",
    "An order's from_credit_minor is what its own customer's credit has paid toward it": f"""
        SELECT tenant_id, id FROM orders LEFT JOIN (
            SELECT tenant_id, substr(account, 7) AS id, sum(amount_minor) AS held FROM {_LINES}
            WHERE account LIKE 'order:%' AND receipt_id IS NULL AND cause_id IS NULL GROUP BY 1, 2) AS ledger
        USING (tenant_id, id)
        WHERE coalesce(held, 0) <> from_credit_minor
        UNION SELECT orders.tenant_id, orders.id FROM entries
        JOIN orders ON (orders.tenant_id, 'order:' || orders.id) = (entries.tenant_id, credit)
        WHERE memo = 'paid from credit' AND debit IS DISTINCT FROM 'customer:' || customer_id""",
    "Each corrected amount and each reopened order is in the audit trail": """
        SELECT tenant_id, receipt_id FROM entries WHERE memo = 'corrected' AND NOT EXISTS (
            SELECT FROM audit WHERE (audit.tenant_id, subject_id, after) = (entries.tenant_id, receipt_id, 'corrected'))
        UNION SELECT tenant_id, id FROM orders WHERE times_reopened > 0 AND times_reopened <> (
            SELECT count(*) FROM audit WHERE (audit.tenant_id, subject_id) = (orders.tenant_id, orders.id)
                AND before IN ('paid', 'reversed') AND after IN ('pending', 'processing'))""",
    "An order is paid exactly when it owes nothing, partial refunds aside": """
        SELECT tenant_id, id FROM orders WHERE (status = 'paid') <> (paid_minor = amount_minor)
            AND NOT (status = 'paid' AND paid_minor > 0 AND EXISTS (SELECT FROM receipts
                WHERE receipts.tenant_id = orders.tenant_id AND reversed_minor > 0 AND receipts.id IN (
                    SELECT id FROM receipts WHERE (tenant_id, order_id) = (orders.tenant_id, orders.id)
                    UNION ALL SELECT receipt_id FROM entries
                    WHERE (tenant_id, credit) = (orders.tenant_id, 'order:' || orders.id) AND memo = 'surplus')))""",
    "An order is processing exactly when a payment on it is open": """
        SELECT tenant_id, id FROM orders
        WHERE status IN ('pending', 'processing') AND (status = 'processing') <> EXISTS (
            SELECT FROM payments WHERE (payments.tenant_id, order_id) = (orders.tenant_id, orders.id)
                AND payments.status IN ('pending', 'processing'))""",
    "A completed payment has receipts of its amount and currency, and a held one has a receipt": """
        SELECT tenant_id, id FROM payments WHERE status IN ('completed', 'held') AND NOT EXISTS (
            SELECT FROM receipts WHERE (receipts.tenant_id, payment_id) = (payments.tenant_id, payments.id)
            GROUP BY receipts.currency
            HAVING payments.status = 'held'
                OR (receipts.currency = payments.currency AND sum(receipts.amount_minor) >= payments.amount_minor)
                OR bool_or(EXISTS (  -- A person chose a lower amount afterwards.
                    SELECT FROM audit
                    WHERE (audit.tenant_id, subject_id, after) = (receipts.tenant_id, receipts.id, 'corrected'))))""",
    "An open payout has its amount reserved, and an ended one has nothing reserved": f"""
        SELECT tenant_id, id FROM payouts LEFT JOIN (
            SELECT tenant_id, cause_id AS id, currency, sum(amount_minor) AS reserved FROM {_LINES}
            WHERE account = 'reserved' GROUP BY 1, 2, 3) AS ledger USING (tenant_id, id, currency)
        WHERE coalesce(reserved, 0) <> CASE WHEN status IN ('pending', 'processing') THEN amount_minor ELSE 0 END""",
    "A paid payout has its own receipt of money out, of its amount, which came back if it is reversed": """
        SELECT tenant_id, id FROM payouts WHERE status IN ('completed', 'reversed') AND NOT EXISTS (
            SELECT FROM receipts AS paid
            WHERE (paid.tenant_id, paid.id, paid.payout_id) = (payouts.tenant_id, payouts.receipt_id, payouts.id)
                AND (paid.amount_minor, paid.currency) = (payouts.amount_minor, payouts.currency)
                AND paid.direction = 'out' AND paid.merged_into IS NULL
                AND (paid.reversed_minor >= paid.amount_minor) = (payouts.status = 'reversed'))""",
    "A payout from a credit has taken from that customer what is reserved, or was paid and has not come back": f"""
        SELECT DISTINCT tenant_id, id FROM (
            SELECT tenant_id, id, account, lines.currency, lines.amount_minor FROM {_LINES}
            JOIN payouts USING (tenant_id) WHERE cause_id = id AND kind = 'payout' AND account LIKE 'customer:%'
            UNION ALL
            SELECT payouts.tenant_id, payouts.id, 'customer:' || payouts.customer_id, payouts.currency,
                   greatest(payouts.amount_minor - coalesce(paid.reversed_minor, 0), 0)
            FROM payouts LEFT JOIN receipts AS paid ON (paid.tenant_id, paid.id) = (payouts.tenant_id, receipt_id)
            WHERE payouts.customer_id IS NOT NULL AND status <> 'failed') AS sides
        GROUP BY tenant_id, id, account, currency HAVING sum(amount_minor) <> 0""",
    "A receipt's reversed_minor is the sum of its reversals, less what was won back": """
        SELECT tenant_id, id FROM receipts LEFT JOIN (
            SELECT tenant_id, reverses_id AS id, sum(amount_minor - reversed_minor) AS undone FROM receipts
            WHERE reverses_id IS NOT NULL AND merged_into IS NULL GROUP BY 1, 2) AS reversals USING (tenant_id, id)
        WHERE coalesce(undone, 0) <> reversed_minor""",
    "Reversed money is no longer with its owner": f"""
        SELECT tenant_id, id FROM receipts JOIN (
            SELECT tenant_id, receipt_id AS id, sum(amount_minor) AS resting FROM {_LINES}
            WHERE {_RESTS} GROUP BY 1, 2) AS ledger USING (tenant_id, id)
        WHERE resting > greatest(amount_minor - reversed_minor, 0)""",
    "Each receipt, completed payment and paid order was announced exactly once": """
        SELECT tenant_id, subject_id FROM (
            SELECT tenant_id, id AS subject_id, 'receipt.recorded' AS type FROM receipts
                WHERE settlement_id IS NULL OR EXISTS (  -- None is sent if it was matched at once.
                    SELECT FROM events WHERE (events.tenant_id, subject_id) = (receipts.tenant_id, receipts.id))
            UNION ALL SELECT tenant_id, id, 'payment.completed' FROM payments WHERE status = 'completed'
            UNION ALL SELECT tenant_id, id, 'order.paid' FROM orders
                WHERE paid_at IS NOT NULL OR times_reopened > 0) AS due
        FULL JOIN (
            SELECT tenant_id, subject_id, type, count(*) AS times FROM events
            WHERE type IN ('receipt.recorded', 'payment.completed', 'order.paid') GROUP BY 1, 2, 3) AS told
        USING (tenant_id, subject_id, type)
        WHERE times IS DISTINCT FROM 1 OR due.type IS NULL""",
    "The audit trail explains each payment's, payout's and order's state": """
        SELECT tenant_id, id FROM (
            SELECT tenant_id, id, status FROM payments UNION ALL SELECT tenant_id, id, status FROM payouts
            UNION ALL SELECT tenant_id, id, status FROM orders) AS row
        WHERE NOT EXISTS (SELECT FROM audit
            WHERE (audit.tenant_id, subject_id, after) = (row.tenant_id, row.id, row.status))""",
}


@dataclass(frozen=True, slots=True)
class Result:
    invariant: str
    broken: int
    examples: list[str]
    """As `<tenant>/<row>`."""


async def verify(db: Database, invariants: Mapping[str, str] = INVARIANTS) -> list[Result]:
    results = []
    # One snapshot, so that it can run while money moves.
    async with db.transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY") as tx:
        for invariant, query in invariants.items():
            (found,) = await tx.fetch(
                f"""SELECT count(*), (array_agg(tenant_id || '/' || id))[:{_EXAMPLES}] AS examples
                    FROM ({query}) AS broken(tenant_id, id)"""
            )
            results.append(Result(invariant, found["count"], found["examples"] or []))
    return results
