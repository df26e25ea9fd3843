-- Gateways' keys held a hash of the connection's secret, so a regenerated secret made known money look new.
-- An id that is unique across its provider now stands alone. A merchant's own reference is marked as local: issuer@account.

-- Rewrites every old key in a text. `names_payment` is a text with the key of the payment that a Monnify refund returns.
CREATE FUNCTION with_new_keys(old text, names_payment text DEFAULT '') RETURNS text LANGUAGE sql IMMUTABLE
    RETURN regexp_replace(regexp_replace(regexp_replace(
        old,
        '\m(paystack|monnify-(?:transfer|return|account)|flutterwave-(?:account|v4)):([0-9a-f]{12}):', '\1@\2:', 'g'),
        '\mmonnify-refund:[0-9a-f]{12}:',
        'monnify-refund:' || coalesce(substring(names_payment FROM '\mmonnify:[0-9a-f]{12}:([^"\\]*)'), '') || '/', 'g'),
        '\m((?:paystack|monnify|flutterwave)[a-z-]*):[0-9a-f]{12}:', '\1:', 'g');

LOCK receipt_keys IN EXCLUSIVE MODE;

CREATE TEMPORARY TABLE new_keys (tenant_id text, leg text, key text, receipt_id text) ON COMMIT DROP;
WITH old AS (DELETE FROM receipt_keys WHERE key ~ '^(paystack|monnify|flutterwave)[a-z-]*:[0-9a-f]{12}:' RETURNING *)
INSERT INTO new_keys
SELECT old.tenant_id, old.leg, with_new_keys(key, reverses_key), receipt_id
FROM old JOIN receipts ON (receipts.tenant_id, id) = (old.tenant_id, receipt_id);

-- A Monnify transfer was known by the merchant's reference alone. Monnify's own is in the notices of it or its return.
INSERT INTO new_keys
SELECT DISTINCT keys.tenant_id, keys.leg, split_part(keys.key, '@', 1) || ':' || own, keys.receipt_id
FROM new_keys AS keys
JOIN new_keys AS related
    ON (related.tenant_id, substring(related.key FROM '@.*')) = (keys.tenant_id, substring(keys.key FROM '@.*'))
JOIN notices ON (notices.tenant_id, notices.receipt_id) = (related.tenant_id, related.receipt_id),
LATERAL substring(encode(body, 'escape') FROM '"transactionReference"\s*:\s*"([^"\\]+)"') AS own
WHERE keys.key ~ '^monnify-(transfer|return)@' AND related.key ~ '^monnify-(transfer|return)@' AND own IS NOT NULL;

-- Receipts that now share a key were booked twice. The first keeps the key.
CREATE TEMPORARY TABLE holders ON COMMIT DROP AS
SELECT *, min(receipt_id) OVER (PARTITION BY tenant_id, leg, key) AS first_id FROM new_keys;

CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
SELECT tenant_id, receipt_id AS id, min(first_id) AS first_id FROM holders WHERE receipt_id <> first_id GROUP BY 1, 2;

-- A copy's keys become local to itself. It can still be refunded, but no notice finds it before a person has decided.
INSERT INTO receipt_keys (tenant_id, leg, key, receipt_id)
SELECT DISTINCT holders.tenant_id, leg,
    CASE WHEN holders.first_id <> receipt_id OR (copies.id IS NOT NULL AND key ~ '^[^:]*@')
         THEN regexp_replace(key, '(@[^:]*)?:', '@' || receipt_id || ':') ELSE key END,
    receipt_id
FROM holders LEFT JOIN copies ON (copies.tenant_id, copies.id) = (holders.tenant_id, receipt_id);

-- A statement's row has no id of the provider's, so its copy shows only in its reference and its amount.
INSERT INTO copies
SELECT later.tenant_id, later.id, min(earlier.id)
FROM receipts AS later
JOIN receipts AS earlier USING (tenant_id, number, leg, direction, amount_minor, currency)
JOIN connections AS ours ON ours.id = later.connection_id
JOIN connections AS theirs ON theirs.id = earlier.connection_id
WHERE ours.provider IN ('paystack', 'monnify') AND ours.provider = theirs.provider AND ours.id <> theirs.id
    AND earlier.id < later.id AND earlier.merged_into IS NULL AND later.merged_into IS NULL
    AND NOT EXISTS (SELECT FROM copies WHERE (copies.tenant_id, copies.id) = (later.tenant_id, later.id))
    AND NOT EXISTS (  -- Two ids from one issuer are two movements.
        SELECT FROM receipt_keys AS one JOIN receipt_keys AS other USING (tenant_id)
        WHERE (one.tenant_id, one.receipt_id, other.receipt_id) = (later.tenant_id, later.id, earlier.id)
            AND split_part(one.key, ':', 1) = split_part(other.key, ':', 1))
GROUP BY 1, 2;

INSERT INTO reviews (tenant_id, id, kind, subject, status, summary, receipt_id, lookalike_id, customer_id,
                     amount_minor, currency, version, created_at)
SELECT tenant_id, replace(id, 'rct_', 'rev_'), 'booked_twice', id, 'open',
    format('Receipt %s was booked twice: two connections reported it, and were taken for two accounts. '
           'If they are one account, say that it is the same money, and one of the two receipts is voided.',
           coalesce(number, id)),
    id, first_id, customer_id, amount_minor, currency, 1, now()
FROM copies JOIN receipts USING (tenant_id, id);

-- Whatever else holds a key. Reviews and receipts go first, since they read the old keys of the others.
UPDATE reviews SET subject = with_new_keys(subject, (
    SELECT reading::text FROM notices WHERE (notices.tenant_id, notices.id) = (reviews.tenant_id, notice_id)))
WHERE subject ~ '(paystack|monnify|flutterwave)[a-z0-9-]*:';
-- A chargeback that was won back only opened a review. Under this subject, booking the money closes it.
UPDATE reviews SET subject = replace(subject, ':reversed', '/won') WHERE subject LIKE 'flutterwave-chargeback:%:reversed';
UPDATE receipts SET reverses_key = with_new_keys(reverses_key), payer_key = with_new_keys(payer_key)
WHERE reverses_key ~ '^(paystack|monnify|flutterwave)' OR payer_key ~ '^(monnify|flutterwave)';
UPDATE notices SET reading = with_new_keys(reading::text, reading::text)::json
WHERE reading::text ~ '"(paystack|monnify|flutterwave)[a-z-]*:';
UPDATE payers SET payer_key = with_new_keys(payer_key) WHERE payer_key ~ '^(monnify|flutterwave)';

DROP FUNCTION with_new_keys;

-- A node that still runs the old code would not recognise the new keys. This makes it keep a notice, not book it again.
ALTER TABLE receipt_keys ADD CONSTRAINT rests_on_no_secret
    CHECK (key !~ '^(paystack|monnify|flutterwave)[a-z-]*:[0-9a-f]{12}:');

-- Checkouts that ended unpaid, or short, are asked about again for as long as they may be paid.
INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, once, payload, run_at, created_at)
SELECT tenant_id, replace(id, 'pay_', 'job_'), 'payment.recheck', connection_id, id, id, '{}', now(), now()
FROM payments
WHERE checkout_url IS NOT NULL AND created_at > now() - interval '30 days'
    AND (status IN ('abandoned', 'cancelled') OR (status = 'held' AND held_because = 'too_little'));
