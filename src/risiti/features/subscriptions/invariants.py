"""For `risiti verify`. Each query gives (tenant_id, id) for every row that breaks its invariant."""

from risiti.books.rules.accounts import ADJUSTMENTS, SERVICE
from risiti.features.subscriptions.model import WAKE_JOB

INVARIANTS = {
    "A subscription's customer has paid for its periods, less what was returned, and for nothing else": f"""
        SELECT DISTINCT tenant_id, id FROM (
            SELECT tenant_id, cause_id AS id, debit AS payer, currency, amount_minor FROM entries
            WHERE credit = '{SERVICE}'
            UNION ALL SELECT tenant_id, cause_id, credit, currency, -amount_minor FROM entries WHERE debit = '{SERVICE}'
            UNION ALL
            SELECT periods.tenant_id, subscription_id, 'customer:' || customer_id, currency,
                   coalesce(returned_minor, 0) - amount_minor
            FROM periods JOIN subscriptions
                ON (subscriptions.tenant_id, subscriptions.id) = (periods.tenant_id, subscription_id)) AS lines
        GROUP BY tenant_id, id, payer, currency HAVING sum(amount_minor) <> 0""",
    "Each adjustment moved its customer's credit by its amount, and only adjustments moved their account": f"""
        SELECT DISTINCT tenant_id, id FROM (
            SELECT tenant_id, cause_id AS id, credit AS account, currency, amount_minor FROM entries
            WHERE debit = '{ADJUSTMENTS}'
            UNION ALL
            SELECT tenant_id, cause_id, debit, currency, -amount_minor FROM entries WHERE credit = '{ADJUSTMENTS}'
            UNION ALL
            SELECT tenant_id, id, 'customer:' || customer_id, currency, -amount_minor FROM adjustments) AS lines
        WHERE coalesce(id, '') !~ '^bad_'  -- That of a provider's balance has an invariant of its own.
        GROUP BY tenant_id, id, account, currency HAVING sum(amount_minor) <> 0""",
    "An order for a subscription has passed on no more than its amount, and only to its own customer": """
        SELECT orders.tenant_id, orders.id FROM orders
        JOIN entries ON (entries.tenant_id, cause_id) = (orders.tenant_id, orders.id)
        WHERE subscription_id IS NOT NULL GROUP BY 1, 2
        HAVING sum(CASE WHEN debit LIKE 'order:%' THEN 1 ELSE -1 END * entries.amount_minor)
                NOT BETWEEN 0 AND orders.amount_minor
            OR bool_or('customer:' || customer_id NOT IN (debit, credit))""",
    "A subscription lasts to the end of every period that was bought and not taken back": """
        SELECT tenant_id, id FROM subscriptions WHERE EXISTS (SELECT FROM periods
            WHERE (periods.tenant_id, subscription_id) = (subscriptions.tenant_id, subscriptions.id)
                AND returned_minor IS NULL AND ends_at > coalesce(paid_until, '-infinity'))""",
    "No time was sold twice": """
        SELECT tenant_id, id FROM (
            SELECT tenant_id, id, starts_at,
                   lag(ends_at) OVER (PARTITION BY tenant_id, subscription_id ORDER BY starts_at) AS previous_end
            FROM periods WHERE returned_minor IS NULL) AS sold
        WHERE starts_at < previous_end""",
    "A subscription that is being served has a timer that will end it": f"""
        SELECT tenant_id, id FROM subscriptions WHERE status IN ('active', 'grace') AND NOT EXISTS (
            SELECT FROM jobs WHERE (jobs.tenant_id, subject_id) = (subscriptions.tenant_id, subscriptions.id)
                AND kind = '{WAKE_JOB}' AND jobs.status <> 'done')""",
    "Each customer was told once what each of their receipts bought": """
        SELECT tenant_id, receipt_id FROM told_receipts FULL JOIN (
            SELECT tenant_id, subject_id AS receipt_id, data ->> 'customer' AS customer_id, count(*) AS times
            FROM events WHERE type = 'receipt.settled' GROUP BY 1, 2, 3) AS told
        USING (tenant_id, receipt_id, customer_id)
        WHERE times IS DISTINCT FROM 1 OR told_receipts.receipt_id IS NULL""",
}
