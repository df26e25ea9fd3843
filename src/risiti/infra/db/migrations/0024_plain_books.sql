-- Triggers now only guard. Their work is done in code, and a balance is computed in one way.

DROP FUNCTION tally_new_receipts, tally_changed_receipts, tally_payments, tally_duplicates, call_for_folding,
    add_credit_lines CASCADE;
DROP FUNCTION receipt_measure, payment_measure, quarter_hour;

ALTER TABLE tallies ADD folded boolean NOT NULL DEFAULT false;  -- the line sums a whole day
UPDATE tallies SET folded = true WHERE line = 0;
ALTER TABLE tallies DROP line;

-- The one way to compute a customer's balance. `reserved_minor` is held by refunds that may yet fail, and is not in
-- `balance_minor`.
DROP TABLE credit_lines;
DROP FUNCTION credit_of;
CREATE FUNCTION credit_of(tenant text, customer text)
RETURNS TABLE (currency text, balance_minor bigint, reserved_minor bigint) LANGUAGE sql STABLE AS $$
    SELECT currency, sum(amount_minor)::bigint, coalesce(-sum(amount_minor) FILTER (WHERE other = 'reserved'), 0)::bigint
    FROM (
        SELECT currency, amount_minor, debit AS other FROM entries
        WHERE tenant_id = tenant AND credit = 'customer:' || customer AND credit LIKE 'customer:%'
        UNION ALL
        SELECT currency, -amount_minor, credit FROM entries
        WHERE tenant_id = tenant AND debit = 'customer:' || customer AND debit LIKE 'customer:%'
    ) AS lines GROUP BY currency
$$;

-- A settlement is a provider's transfer to the bank, and nothing else.
ALTER TABLE settlements RENAME TO told_receipts;
ALTER INDEX settlements_pkey RENAME TO told_receipts_pkey;

-- From when a tenant's customers are told what each receipt bought. Earlier receipts are history.
CREATE TABLE subscribing_tenants (
    tenant_id text PRIMARY KEY REFERENCES tenants,
    since     timestamptz NOT NULL
);
INSERT INTO subscribing_tenants SELECT tenant_id, min(created_at) FROM subscriptions GROUP BY tenant_id;

-- A receipt has at most one code of a network, whichever network that is.
ALTER TABLE receipt_keys ADD is_code boolean NOT NULL DEFAULT false;
DROP INDEX one_mpesa_code_per_receipt;
UPDATE receipt_keys SET is_code = true WHERE key LIKE 'mpesa:%';
ALTER TABLE receipt_keys ALTER is_code DROP DEFAULT;
CREATE UNIQUE INDEX one_code_per_receipt ON receipt_keys (tenant_id, receipt_id, leg) WHERE is_code;

-- A question that was answered is known by its key, not by its wording. The stored summaries give their keys here, once.
ALTER TABLE reviews ADD key text NOT NULL DEFAULT '';
UPDATE reviews SET key = CASE
    WHEN summary LIKE 'Receipt % settles one payment%' THEN 'payment ' || substring(summary FROM '(pay_\w+)\.$')
    WHEN summary LIKE 'A clerk and the provider name%' THEN 'clerk'
    WHEN summary LIKE 'A clerk gave % to another owner%' THEN 'merged'
    WHEN summary LIKE 'Receipt % is for %, but another notice%'
        THEN 'amount ' || regexp_replace(substring(summary FROM ' says (.*)$'), '\D', '', 'g')::bigint
    WHEN summary LIKE 'The fee on receipt %' OR summary LIKE 'Notices give the fee on receipt %' THEN 'fee ' || (
        SELECT string_agg(minor::text, ' ' ORDER BY minor)
        FROM regexp_matches(summary, ' (?:is|says|as) [A-Z]{3} ([\d,.]+)', 'g') AS found(figure),
             LATERAL (SELECT regexp_replace(figure[1], '\D', '', 'g')::bigint) AS fee(minor))
    WHEN summary LIKE 'Payout % was for %' THEN 'payout'
    WHEN summary LIKE 'Payout % seems to have been paid twice.' THEN 'paid twice'
    WHEN summary LIKE 'Receipts % are the same money%' THEN 'booked twice'
    WHEN summary LIKE '% has been taken back for receipt %'
        THEN 'more ' || regexp_replace(split_part(summary, ' has been ', 1), '\D', '', 'g')::bigint
    ELSE '' END
WHERE kind IN ('owner_differs', 'amount_differs', 'concern', 'stray_reversal') AND subject = receipt_id;
UPDATE reviews SET key = floor(extract(epoch FROM pulled_until))::bigint FROM pull_cursors
WHERE reviews.tenant_id = pull_cursors.tenant_id AND subject = pull_cursors.connection_id || ':stalled'
  AND reviews.created_at > pulled_until;

-- The sentence that names a review's lookalike is now added when the review is shown.
UPDATE reviews SET summary = regexp_replace(summary, ' It may be the same money as receipt \S+$', '')
WHERE kind = 'unmatched' AND lookalike_id IS NOT NULL;
