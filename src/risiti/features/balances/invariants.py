INVARIANTS = {
    "The kept sum of each provider's account is what its entries add up to": """
        SELECT DISTINCT tenant_id, connection_id FROM (
            SELECT tenant_id, connection_id, key AS currency, value::bigint AS minor
            FROM balance_watches, json_each_text(counted)
            UNION ALL
            SELECT entries.tenant_id, connection_id, currency, minor
            FROM entries, LATERAL (VALUES (debit, -amount_minor), (credit, amount_minor)) AS side(account, minor),
                 balance_watches
            WHERE account = 'provider:' || connection_id AND created_at < counted_to
                AND cause_id IS DISTINCT FROM connection_id) AS sides
        GROUP BY tenant_id, connection_id, currency HAVING sum(minor) <> 0""",
    "An opening figure and a balance's adjustment move only their own provider's account, by what was entered": """
        SELECT tenant_id, id FROM entries WHERE cause_id LIKE 'con\\_%'
            AND ARRAY[least(debit, credit), greatest(debit, credit)] <> ARRAY['opening', 'provider:' || cause_id]
        UNION ALL
        SELECT tenant_id, id FROM balance_adjustments AS made WHERE amount_minor IS DISTINCT FROM (
            SELECT sum(CASE 'provider:' || connection_id
                WHEN debit THEN amount_minor WHEN credit THEN -amount_minor END)
            FROM entries WHERE (tenant_id, cause_id, currency) = (made.tenant_id, made.id, made.currency))""",
}
