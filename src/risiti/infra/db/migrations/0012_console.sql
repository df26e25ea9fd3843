-- The people who use the console, and what its pages need to read quickly.

-- An email address is never verified, so one tenant's account proves nothing about another's.
CREATE TABLE staff (
    tenant_id     text NOT NULL REFERENCES tenants,
    id            text NOT NULL,
    email         text NOT NULL,
    role          text NOT NULL CHECK (role IN ('viewer', 'clerk', 'owner')),
    enabled       boolean NOT NULL,
    password_hash text,
    link_digest   bytea UNIQUE,  -- of the one-time link that sets the password
    link_until    timestamptz,
    signed_in_at  timestamptz,
    created_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (email, tenant_id)
);

-- One browser has a row for each tenant that its password opened, and works in the one it chose last.
CREATE TABLE sessions (
    digest     bytea NOT NULL,
    tenant_id  text NOT NULL,
    staff_id   text NOT NULL,
    chosen_at  timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (digest, tenant_id),
    FOREIGN KEY (tenant_id, staff_id) REFERENCES staff
);
CREATE INDEX sessions_by_member ON sessions (tenant_id, staff_id);

CREATE TABLE throttles (
    digest bytea PRIMARY KEY,  -- of the rule, and of whom it counts
    tries  integer NOT NULL,
    until  timestamptz NOT NULL
);
CREATE INDEX throttles_by_end ON throttles (until);

-- Totals for the overview. A statement that changes one appends a line, so that no writer waits for another, and a
-- total is the sum of its lines. A job folds them into one for each day.
CREATE TABLE tallies (
    tenant_id     text NOT NULL,
    at            timestamptz NOT NULL,  -- a quarter of an hour, which lies within one day in every time zone
    measure       text NOT NULL,
    connection_id text,
    currency      text,
    count         bigint NOT NULL,
    amount_minor  bigint NOT NULL,
    line          bigserial              -- 0 once folded
);
CREATE INDEX tallies_by_time ON tallies (tenant_id, at);

CREATE FUNCTION quarter_hour(moment timestamptz) RETURNS timestamptz LANGUAGE sql IMMUTABLE
    RETURN date_bin('15 minutes', moment, '2000-01-01 00:00+00');

CREATE FUNCTION receipt_measure(leg text, route text, merged_into text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN leg <> 'in' OR merged_into IS NOT NULL THEN NULL
                WHEN route IN ('listing', 'file') THEN 'recovered' ELSE 'collected' END;

CREATE FUNCTION tally_new_receipts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tallies (tenant_id, at, measure, connection_id, currency, count, amount_minor)
    SELECT tenant_id, quarter_hour(occurred_at), measure, connection_id, currency, count(*), sum(amount_minor)
    FROM after, receipt_measure(leg, route, merged_into) AS measure WHERE measure IS NOT NULL GROUP BY 1, 2, 3, 4, 5;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_new AFTER INSERT ON receipts REFERENCING NEW TABLE AS after EXECUTE FUNCTION tally_new_receipts();

-- A receipt can prove void, or learn its exact time.
CREATE FUNCTION tally_changed_receipts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tallies (tenant_id, at, measure, connection_id, currency, count, amount_minor)
    SELECT tenant_id, quarter_hour(occurred_at), measure, connection_id, currency, sum(sign), sum(sign * amount_minor)
    FROM (SELECT 1 AS sign, * FROM after UNION ALL SELECT -1, * FROM before) AS receipt,
         receipt_measure(leg, route, merged_into) AS measure
    WHERE measure IS NOT NULL GROUP BY 1, 2, 3, 4, 5 HAVING sum(sign) <> 0 OR sum(sign * amount_minor) <> 0;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_changed AFTER UPDATE ON receipts REFERENCING OLD TABLE AS before NEW TABLE AS after
    EXECUTE FUNCTION tally_changed_receipts();

-- The class is read as text, since PostgreSQL cannot take apart JSON in which a provider has put a NUL.
CREATE FUNCTION payment_measure(status text, failure json) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN status IN ('completed', 'held') THEN 'paid'
                WHEN status = 'abandoned' THEN 'unknown'
                WHEN status = 'failed' THEN substring(failure::text FROM '"class": ?"(\w+)"') END;

CREATE FUNCTION tally_payments() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tallies (tenant_id, at, measure, count, amount_minor)
    SELECT tenant_id, quarter_hour(created_at), measure, sum(sign), 0
    FROM (SELECT 1 AS sign, * FROM after UNION ALL SELECT -1, * FROM before) AS payment,
         payment_measure(status, failure) AS measure
    WHERE measure IS NOT NULL GROUP BY 1, 2, 3 HAVING sum(sign) <> 0;
    RETURN NULL;
END $$;
CREATE TRIGGER tally AFTER UPDATE ON payments REFERENCING OLD TABLE AS before NEW TABLE AS after
    EXECUTE FUNCTION tally_payments();

-- What we asked for repeats what we know as a matter of course, so only what was sent to us counts.
CREATE FUNCTION tally_duplicates() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tallies (tenant_id, at, measure, count, amount_minor)
    SELECT tenant_id, quarter_hour(created_at), 'duplicate', count(*), 0
    FROM after WHERE outcome = 'duplicate' AND route IN ('webhook', 'staff') GROUP BY 1, 2;
    RETURN NULL;
END $$;
CREATE TRIGGER tally AFTER INSERT ON notices REFERENCING NEW TABLE AS after EXECUTE FUNCTION tally_duplicates();

-- One line in 499 calls for folding, so each tenant is folded as often as it writes, and an idle one has no timer.
-- The number is prime so that tenants who take turns are all picked.
CREATE FUNCTION call_for_folding() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO jobs (tenant_id, id, kind, lane, payload, run_at, created_at)
    VALUES (NEW.tenant_id, 'job_' || to_hex((extract(epoch FROM now()) * 1e6)::bigint) || lpad(to_hex(NEW.line), 12, '0'),
            'tallies.fold', '', '{}', now(), now());
    RETURN NULL;
END $$;
CREATE TRIGGER call_for_folding AFTER INSERT ON tallies FOR EACH ROW WHEN (NEW.line % 499 = 498)
    EXECUTE FUNCTION call_for_folding();

-- A payer's phone comes as Safaricom's hash, or masked but for its last digits, or with any prefix.
CREATE FUNCTION phone_clue(payer_key text, payer_phone text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN payer_key LIKE 'phone:%' THEN substr(payer_key, 7, 16)
                WHEN payer_phone LIKE '%*%' THEN right(payer_phone, 3) ELSE right(payer_phone, 9) END;

-- Search. Money that reaches its owner pays for the first two alone.
CREATE INDEX receipts_by_phone ON receipts (tenant_id, phone_clue(payer_key, payer_phone), id)
    WHERE phone_clue(payer_key, payer_phone) IS NOT NULL;
CREATE INDEX receipts_by_name ON receipts (tenant_id, upper(left(payer_name, 100)) COLLATE "C", id)
    WHERE payer_name IS NOT NULL;
CREATE INDEX stray_receipts_by_reference
    ON receipts (tenant_id, upper(translate(left(account_reference, 100), ' -', '')), id)
    WHERE account_reference IS NOT NULL AND customer_id IS NULL AND order_id IS NULL;
CREATE INDEX payments_by_phone ON payments (tenant_id, phone, id) WHERE phone IS NOT NULL;
CREATE INDEX customers_by_name ON customers USING gin (to_tsvector('simple', name)) WITH (fastupdate = off);
CREATE INDEX customers_by_account ON customers (tenant_id, account_key COLLATE "C");
CREATE INDEX customers_by_phone ON customers (tenant_id, phone) WHERE phone IS NOT NULL;

-- Suggestions in the review queue.
CREATE INDEX customers_by_phone_hash
    ON customers (tenant_id, ('phone:' || encode(sha256(ltrim(phone, '+')::bytea), 'hex')));
CREATE INDEX customers_by_phone_end ON customers (tenant_id, right(phone, 3));

-- Lists.
CREATE INDEX receipts_going_out ON receipts (tenant_id, id) WHERE direction = 'out';
CREATE INDEX payments_by_status ON payments (tenant_id, status, id) WHERE status IS NOT NULL;
CREATE INDEX orders_by_status ON orders (tenant_id, status, id) WHERE status IS NOT NULL;
CREATE INDEX payouts_awaiting_otp ON payouts (tenant_id, id) WHERE needs_otp;
CREATE INDEX subscriptions_being_restored ON subscriptions (tenant_id, id) WHERE restoring_since IS NOT NULL;
