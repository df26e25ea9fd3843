"""What `risiti verify` recomputes about settlements. Each query gives (tenant_id, id) for every row that is wrong."""

_LINES = """(
    SELECT tenant_id, cause_id, receipt_id, currency, debit AS account, amount_minor FROM entries
    UNION ALL SELECT tenant_id, cause_id, receipt_id, currency, credit, -amount_minor FROM entries) AS lines"""
_SIGN = "CASE kind WHEN 'top_up' THEN -1 ELSE 1 END"
_SENT = "CASE WHEN (status, destination) = ('sent', 'bank') THEN amount_minor ELSE 0 END"


def _moved(condition: str) -> str:
    return f"""settlements LEFT JOIN (
        SELECT tenant_id, cause_id AS id, currency, sum(amount_minor) AS moved FROM {_LINES}
        WHERE cause_id IS NOT NULL AND {condition} GROUP BY 1, 2, 3) AS ledger USING (tenant_id, id, currency)"""


INVARIANTS = {
    "A settlement took its amount and its costs from its provider once, and nothing unless it is sent": f"""
        SELECT tenant_id, id FROM {_moved("account LIKE 'provider:%' AND receipt_id IS NULL")}
        WHERE -coalesce(moved, 0) <> {_SIGN} * {_SENT} + fee_minor + charged_minor + written_off_minor""",
    "Money in transit is what settlements have sent and not yet cleared": f"""
        SELECT tenant_id, id FROM {_moved("account LIKE 'transit:%'")}
        WHERE coalesce(moved, 0) <> {_SIGN} * in_transit_minor
        UNION ALL SELECT tenant_id, id FROM entries WHERE (debit LIKE 'transit:%' OR credit LIKE 'transit:%')
            AND NOT EXISTS (SELECT FROM settlements WHERE (tenant_id, id) = (entries.tenant_id, cause_id))""",
    "What a settlement has cleared is its postings at the bank, and what a person confirmed or wrote off": f"""
        SELECT tenant_id, id FROM settlements LEFT JOIN (
            SELECT tenant_id, settlement_id AS id, currency, sum(amount_minor) AS matched FROM receipts
            WHERE settlement_id IS NOT NULL AND merged_into IS NULL GROUP BY 1, 2, 3) AS postings
        USING (tenant_id, id, currency)
        WHERE {_SENT} <> in_transit_minor + coalesce(matched, 0) + confirmed_minor + lost_minor""",
    "A bank's posting that is matched with a settlement is nobody's payment": f"""
        SELECT tenant_id, id FROM receipts JOIN (
            SELECT tenant_id, receipt_id AS id FROM {_LINES} WHERE account !~ '^(provider|transit):|^cash$'
            GROUP BY 1, 2, account HAVING sum(amount_minor) <> 0) AS resting USING (tenant_id, id)
        WHERE settlement_id IS NOT NULL""",
}
