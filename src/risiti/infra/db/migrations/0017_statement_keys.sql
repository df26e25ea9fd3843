-- A placeholder such as `0` or `N/A` used to be taken for an id. Money that has no id is now known by its text, so what
-- is stored gets the keys of reconcile/statements/row_keys.py and of rails/bank/keys.py.

CREATE FUNCTION pg_temp.digest(body bytea) RETURNS text LANGUAGE sql
    RETURN left(encode(sha256(body), 'hex'), 32);

CREATE FUNCTION pg_temp.field(body bytea, name text) RETURNS text LANGUAGE sql
    RETURN convert_from(body, 'UTF8')::json ->> name;

CREATE FUNCTION pg_temp.row_digest(connection_id text, body bytea) RETURNS text LANGUAGE sql
    RETURN pg_temp.digest(convert_to(concat_ws(' ', connection_id, pg_temp.field(body, 'time'),
        pg_temp.field(body, 'amount_minor'), pg_temp.field(body, 'currency'), pg_temp.field(body, 'details')), 'UTF8'));

-- A row that was put to a person is not put to them again.
UPDATE reviews SET subject = subject || ':' || pg_temp.row_digest(notices.connection_id, notices.body)
FROM notices
WHERE (notices.tenant_id, notices.id) = (reviews.tenant_id, reviews.notice_id)
  AND notices.kind = 'statement_row' AND reviews.subject ~ '^(out )?row:';

-- The notice that made a receipt still finds it. Every real id has a digit above zero, or keeps its own key as well.
INSERT INTO receipt_keys (tenant_id, leg, key, receipt_id)
SELECT receipts.tenant_id, 'in',
       CASE notices.route
           WHEN 'file' THEN 'row:' || pg_temp.row_digest(notices.connection_id, notices.body)
           ELSE regexp_replace(held.key, '^bank:(.*):[^:]*$', 'posting:\1:') || pg_temp.digest(notices.body)
       END,
       receipts.id
FROM receipts
JOIN receipt_keys AS held ON (held.tenant_id, held.receipt_id) = (receipts.tenant_id, receipts.id)
JOIN notices ON (notices.tenant_id, notices.receipt_id) = (receipts.tenant_id, receipts.id)
WHERE receipts.leg = 'in' AND receipts.network_code IS NULL AND held.key ~ ':[^:1-9]*$'
  AND notices.outcome = 'booked' AND (notices.route = 'file' OR held.key LIKE 'bank:%')
ON CONFLICT DO NOTHING;

-- Two ids from one bank prove two payments, and a placeholder must prove nothing.
DELETE FROM receipt_keys AS held
WHERE key ~ '^bank:.*:[^:1-9]*$'
  AND EXISTS (SELECT FROM receipt_keys AS other
              WHERE (other.tenant_id, other.receipt_id) = (held.tenant_id, held.receipt_id)
                AND other.key !~ '^bank:.*:[^:1-9]*$');

-- A bank's id of digits alone is now keyed without its leading zeros, in receipts and in the notices that wait.
CREATE FUNCTION pg_temp.without_zeros(holding_keys text) RETURNS text LANGUAGE sql
    RETURN regexp_replace(holding_keys, '(bank:[^"]*:)0+([1-9][0-9]*("|$))', '\1\2', 'g');

INSERT INTO receipt_keys (tenant_id, leg, key, receipt_id)
SELECT tenant_id, leg, pg_temp.without_zeros(key), receipt_id FROM receipt_keys WHERE key ~ '^bank:.*:0+[1-9][0-9]*$'
ON CONFLICT DO NOTHING;

-- Money that was booked under both spellings keeps both, since every receipt needs a key.
DELETE FROM receipt_keys AS padded USING receipt_keys AS plain
WHERE padded.key ~ '^bank:.*:0+[1-9][0-9]*$'
  AND (plain.tenant_id, plain.key, plain.receipt_id)
    = (padded.tenant_id, pg_temp.without_zeros(padded.key), padded.receipt_id);

UPDATE reviews SET subject = pg_temp.without_zeros(subject) WHERE subject ~ 'bank:.*:0+[1-9][0-9]*$';

UPDATE notices SET reading = pg_temp.without_zeros(reading::text)::json WHERE reading::text LIKE '%"bank:%';

DROP FUNCTION pg_temp.without_zeros, pg_temp.row_digest, pg_temp.field, pg_temp.digest;
