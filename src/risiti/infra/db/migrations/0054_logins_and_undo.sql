-- When an undo handed it back to the earlier system. The take-over that brings its customer again clears it.
ALTER TABLE subscriptions ADD withdrawn_at timestamptz;

-- MySQL takes `JohnK` and `JOHNK` for one user. Subscriptions that have two such spellings already keep them.
ALTER TABLE subscriptions ADD exempt_login text;
UPDATE subscriptions SET exempt_login = login WHERE (tenant_id, id) IN (
    SELECT tenant_id, id FROM (
        SELECT tenant_id, id, row_number() OVER (PARTITION BY tenant_id, lower(login) ORDER BY id) AS place
        FROM subscriptions WHERE login IS NOT NULL) AS spellings
    WHERE place > 1);
CREATE UNIQUE INDEX one_spelling_of_a_login ON subscriptions (tenant_id, lower(login))
    WHERE login IS DISTINCT FROM exempt_login;
CREATE INDEX subscriptions_by_login_in_any_case ON subscriptions (tenant_id, lower(login));

ALTER TABLE login_findings DROP CONSTRAINT login_findings_kind_check, ADD CHECK (
    kind IN ('paid_but_refused', 'no_password', 'unpaid_but_accepted', 'wrong_speed', 'other_password', 'not_billed'));
