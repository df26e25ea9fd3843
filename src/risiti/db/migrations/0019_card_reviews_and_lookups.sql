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
