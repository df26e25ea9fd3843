-- What tells two reports of equal sums apart, and the question whether two booked receipts are one.

ALTER TABLE receipts ADD channel text;  -- how a bank says that it came, if not by the network

ALTER TABLE reviews ADD lookalike_id text;  -- a receipt that may be the same money as receipt_id
CREATE INDEX reviews_by_lookalike ON reviews (tenant_id, lookalike_id) WHERE lookalike_id IS NOT NULL;

-- Prompts that may yet be paid, by their phone as M-Pesa hashes it.
CREATE INDEX prompts_by_payer ON payments (tenant_id, ('phone:' || encode(sha256(ltrim(phone, '+')::bytea), 'hex')))
    WHERE code IS NOT NULL AND status IN ('processing', 'cancelled', 'abandoned');

-- Whatever waits as a lookalike is judged again, which books it unless it could credit an owner twice.
INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, payload, run_at, created_at)
SELECT tenant_id, replace(id, 'rev_', 'job_'), 'notice.rerun', '', id, '{}', now(), now()
FROM reviews WHERE kind = 'lookalike' AND status = 'open';
