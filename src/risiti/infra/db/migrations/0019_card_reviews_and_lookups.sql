-- A Kopo Kopo card payment used to open a review in place of a receipt. Each such review that is still open takes the
-- key of its money as its subject, so that it closes when a pull books that money.
WITH card AS MATERIALIZED (
    SELECT reviews.tenant_id, reviews.id, encode(notices.body, 'escape') AS body
    FROM reviews JOIN notices ON (notices.tenant_id, notices.id) = (reviews.tenant_id, reviews.notice_id)
    WHERE reviews.status = 'open' AND reviews.subject LIKE 'kopokopo-card:%'
)
UPDATE reviews
SET subject = coalesce(
        'kopokopo-card:' || substring(body FROM '"till_number"\s*:\s*"?[Kk]?(\d+)')
            || ':' || substring(body FROM '"reference"\s*:\s*"?([\w-]{4,})')
            || CASE WHEN subject ~ ':(Reversed|Voided)$' THEN ':reversal' ELSE '' END,
        subject),
    summary = replace(summary, 'Card payments are not booked: enter it by hand.',
                      'To book it, pull this connection with a since before that day.'),
    version = version + 1
FROM card WHERE (reviews.tenant_id, reviews.id) = (card.tenant_id, card.id);

-- The account that the payer's SMS gives. It is suggested to whoever reviews the money.
ALTER TABLE lookups ADD COLUMN account_in_sms text;
CREATE INDEX lookups_by_code ON lookups (tenant_id, code);

-- Whether the provider's listing last meant local time or UTC by a time that could be either.
ALTER TABLE pull_cursors ADD COLUMN zone text CHECK (zone IN ('local', 'utc'));

-- Money that someone asked about could be filed under `others` with no review. Following its look-up again opens one.
WITH reopened AS (
    UPDATE lookups SET status = 'pending'
    FROM receipts
    WHERE (receipts.tenant_id, receipts.id) = (lookups.tenant_id, lookups.receipt_id) AND assigned_by IS NULL
      AND EXISTS (SELECT FROM entries
                  WHERE (entries.tenant_id, entries.receipt_id, credit) = (receipts.tenant_id, receipts.id, 'others'))
    RETURNING lookups.tenant_id, lookups.id, lookups.connection_id, lookups.created_at
)
INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, payload, run_at, created_at)
SELECT tenant_id, 'job_' || substr(id, 5), 'lookup.follow', connection_id, id, '{}', created_at, created_at
FROM reopened;
