-- A clerk can mistype a network's code, and the real money then comes under another.

-- Its network and code are a clerk's, and no provider has reported that code.
ALTER TABLE receipts ADD code_is_typed boolean NOT NULL DEFAULT false;
UPDATE receipts SET code_is_typed = true
WHERE on_clerks_word AND leg = 'in' AND network_code IS NOT NULL AND merged_into IS NULL;
CREATE INDEX receipts_with_typed_code ON receipts (tenant_id, amount_minor, occurred_until, occurred_at)
    WHERE code_is_typed;

-- It was reversed only because a receipt was voided, so money that comes for it opens it again.
ALTER TABLE orders ADD reversed_by_void boolean NOT NULL DEFAULT false;
