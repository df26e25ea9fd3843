-- What shows that money which a clerk entered may be a deposit that the bank reports too.

ALTER TABLE receipts
    ADD at_bank boolean NOT NULL DEFAULT false,        -- a bank has reported it
    ADD roughly_timed boolean NOT NULL DEFAULT false,  -- its time is a clerk's guess, and may be a day or two off
    ADD narration text;                                -- what the bank wrote about it

UPDATE receipts SET at_bank = true
WHERE leg = 'in' AND (tenant_id, id) IN (
    SELECT notices.tenant_id, receipt_id FROM notices JOIN connections ON connections.id = connection_id
    WHERE provider = 'bank' AND route <> 'staff');
-- An entry that gave no time was dated when it was made, until a provider gave the true time.
UPDATE receipts SET roughly_timed = true
WHERE leg = 'in' AND route = 'staff' AND NOT at_bank AND (network IS NULL OR occurred_at = created_at);

CREATE INDEX receipts_at_bank ON receipts (tenant_id, amount_minor, occurred_until, occurred_at) WHERE at_bank;
CREATE INDEX receipts_roughly_timed ON receipts (tenant_id, amount_minor, occurred_until, occurred_at)
    WHERE roughly_timed;
