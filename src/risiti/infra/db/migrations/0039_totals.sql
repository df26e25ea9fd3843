-- Totals leave out another system's money, count look-ups as recovered, and cover every list.

ALTER TABLE receipts
    ADD looked_up    boolean NOT NULL DEFAULT false,  -- booked because someone asked the provider about its code
    ADD others_minor bigint NOT NULL DEFAULT 0;       -- what is another system's, or was when it went back
CREATE INDEX void_receipts ON receipts (tenant_id, id) WHERE merged_into IS NOT NULL;

UPDATE receipts SET looked_up = true FROM notices
WHERE (notices.tenant_id, receipt_id) = (receipts.tenant_id, receipts.id)
  AND outcome = 'booked' AND attempt_id LIKE 'lkp\_%';

-- What was filed under `others`, as far as it is still there or has gone back to its payer.
UPDATE receipts SET others_minor = greatest(least(filed_minor, theirs_minor), 0) FROM (
    SELECT tenant_id, receipt_id,
           sum(minor) FILTER (WHERE account = 'others' AND other NOT IN ('reserved', 'returns')) AS filed_minor,
           sum(minor) FILTER (WHERE account IN ('others', 'reserved', 'returns')) AS theirs_minor
    FROM entries,
         LATERAL (VALUES (credit, debit, amount_minor), (debit, credit, -amount_minor)) AS side(account, other, minor)
    WHERE (tenant_id, receipt_id) IN (SELECT tenant_id, receipt_id FROM entries WHERE credit = 'others')
    GROUP BY 1, 2) AS sums
WHERE (sums.tenant_id, receipt_id) = (receipts.tenant_id, id) AND filed_minor IS NOT NULL;

-- The hourly job folds these lines into days.
DELETE FROM tallies WHERE measure IN ('collected', 'recovered');
INSERT INTO tallies (tenant_id, at, measure, connection_id, currency, count, amount_minor)
SELECT tenant_id, date_bin('15 minutes', at, '2000-01-01 00:00+00'), measure, connection_id, currency, count(*), sum(minor)
FROM (
    SELECT tenant_id, occurred_at AS at, measure, connection_id, currency, minor
    FROM receipts,
         LATERAL (SELECT CASE WHEN others_minor > 0 AND others_minor >= amount_minor - surcharge_minor
                              THEN amount_minor ELSE others_minor END) AS filed(theirs_minor),
         LATERAL (VALUES ('others', theirs_minor), (
             CASE WHEN direction = 'out' THEN 'out' WHEN leg <> 'in' THEN 'came back'
                  WHEN looked_up OR route IN ('listing', 'file') THEN 'recovered' ELSE 'collected' END,
             amount_minor - theirs_minor)) AS part(measure, minor)
    WHERE merged_into IS NULL AND minor <> 0
    UNION ALL SELECT tenant_id, created_at, 'order.' || status, NULL, currency, amount_minor FROM orders
    UNION ALL SELECT tenant_id, created_at, 'payment.' || status, NULL, currency, amount_minor FROM payments
    UNION ALL SELECT tenant_id, created_at, 'payout.' || status, NULL, currency, amount_minor FROM payouts
) AS lines GROUP BY 1, 2, 3, 4, 5;
