"""For `risiti verify`. Each query gives (tenant_id, id) for every row that breaks its invariant."""

from risiti.features.subscriptions.model import SERVICE, WAKE_JOB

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
    "Each customer's credit lines add up to their entries": """
        SELECT DISTINCT tenant_id, substr(account, length('customer:') + 1) FROM (
            SELECT tenant_id, credit AS account, currency, amount_minor FROM entries
            UNION ALL SELECT tenant_id, debit, currency, -amount_minor FROM entries
            UNION ALL SELECT tenant_id, 'customer:' || customer_id, currency, -credit_minor FROM credit_lines) AS lines
        WHERE account LIKE 'customer:%' GROUP BY tenant_id, account, currency HAVING sum(amount_minor) <> 0""",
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
    "Each receipt was settled once for each of its customers": """
        SELECT tenant_id, receipt_id FROM settlements FULL JOIN (
            SELECT tenant_id, subject_id AS receipt_id, data ->> 'customer' AS customer_id, count(*) AS times
            FROM events WHERE type = 'receipt.settled' GROUP BY 1, 2, 3) AS told
        USING (tenant_id, receipt_id, customer_id)
        WHERE times IS DISTINCT FROM 1 OR settlements.receipt_id IS NULL""",
}
