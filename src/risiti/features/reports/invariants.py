"""For `risiti verify`. Each query gives (tenant_id, id) for every row that breaks its invariant."""

INVARIANTS = {
    "Each entry counts on one day, or is waiting for one": """
        SELECT tenant_id, entry_id FROM (
            SELECT tenant_id, id AS entry_id, -1 AS times FROM entries
            UNION ALL SELECT tenant_id, entry_id, 1 FROM entry_days
            UNION ALL SELECT tenant_id, entry_id, 1 FROM undated_entries) AS lines
        GROUP BY 1, 2 HAVING sum(times) <> 0""",
    "Each account's sums by day are those of the entries that count on that day": """
        SELECT DISTINCT tenant_id, account FROM (
            SELECT entries.tenant_id, account, currency, day, debit_minor, credit_minor
            FROM entries JOIN entry_days ON (entry_days.tenant_id, entry_id) = (entries.tenant_id, id),
                 LATERAL (VALUES (debit, amount_minor, 0), (credit, 0, amount_minor))
                     AS side(name, debit_minor, credit_minor),
                 LATERAL (SELECT regexp_replace(name, '^(customer|order):.*', '\\1')
                          UNION ALL SELECT name WHERE name LIKE 'customer:%') AS counted(account)
            UNION ALL SELECT tenant_id, account, currency, day, -debit_minor, -credit_minor FROM account_days
            WHERE account NOT LIKE 'plan:%') AS lines
        GROUP BY tenant_id, account, currency, day HAVING sum(debit_minor) <> 0 OR sum(credit_minor) <> 0""",
    "Each account's balance on a day is the sum of its days up to then": """
        SELECT DISTINCT tenant_id, account FROM (
            SELECT tenant_id, account, (debited_minor, credited_minor)
                       = (sum(debit_minor) OVER so_far, sum(credit_minor) OVER so_far) AS adds_up
            FROM account_days WINDOW so_far AS (PARTITION BY tenant_id, account, currency ORDER BY day)) AS days
        WHERE NOT adds_up""",
    "Plans have sold, and will have earned, what was spent on time": """
        SELECT DISTINCT tenant_id, currency FROM (
            SELECT tenant_id, currency, credit_minor AS sold_minor, debit_minor AS earned_minor FROM account_days
            WHERE account LIKE 'plan:%'
            UNION ALL SELECT tenant_id, currency, sold_minor, earned_minor FROM undated_sales
            UNION ALL SELECT tenant_id, currency, -amount_minor, -amount_minor FROM entries WHERE credit = 'service'
            UNION ALL SELECT tenant_id, currency, amount_minor, amount_minor FROM entries WHERE debit = 'service'
        ) AS lines GROUP BY tenant_id, currency HAVING sum(sold_minor) <> 0 OR sum(earned_minor) <> 0""",
}
