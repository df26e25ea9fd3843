-- Plans, subscriptions, the periods that credit bought, and the switch on cut-offs.

CREATE TABLE plans (
    tenant_id     text NOT NULL REFERENCES tenants,
    id            text NOT NULL,
    name          text NOT NULL,
    amount_minor  bigint NOT NULL CHECK (amount_minor > 0),
    currency      text NOT NULL,
    period        text NOT NULL,  -- ISO 8601, like grace and reminders
    grace         text,
    reminders     text[] NOT NULL,
    download_kbps integer,
    upload_kbps   integer CHECK ((upload_kbps IS NULL) = (download_kbps IS NULL)),
    enabled       boolean NOT NULL,
    version       integer NOT NULL,
    created_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

-- Its customer's lock guards a subscription, since that also guards the credit that it spends.
CREATE TABLE subscriptions (
    tenant_id       text NOT NULL,
    id              text NOT NULL,
    customer_id     text NOT NULL,
    plan_id         text NOT NULL,
    login           text,
    status          text NOT NULL CHECK (status IN ('active', 'grace', 'expired', 'suspended', 'cancelled')),
    suspended       boolean NOT NULL,
    enabled         boolean NOT NULL,
    paid_until      timestamptz,  -- null: never paid
    grace_until     timestamptz CHECK (grace_until >= paid_until),
    anchor_day      integer CHECK (anchor_day BETWEEN 1 AND 31),  -- outlives a month that is too short for it
    cut_off_at      timestamptz CHECK (cut_off_at IS NULL OR status <> 'active'),
    late_since      timestamptz,  -- renewed while shut out: the wait until the login works is owed
    restoring_since timestamptz,  -- paid, not yet restored; written by the RADIUS jobs alone
    reminded_at     timestamptz,  -- reminders due by then are dealt with
    wake_at         timestamptz,  -- of the timer that counts
    version         integer NOT NULL,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, login),
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers,
    FOREIGN KEY (tenant_id, plan_id) REFERENCES plans
);
CREATE INDEX subscriptions_by_customer ON subscriptions (tenant_id, customer_id);
CREATE INDEX subscriptions_by_cut_off ON subscriptions (tenant_id, cut_off_at, grace_until) WHERE login IS NOT NULL;

CREATE TABLE periods (
    tenant_id       text NOT NULL,
    id              text NOT NULL,
    subscription_id text NOT NULL,
    amount_minor    bigint NOT NULL CHECK (amount_minor > 0),
    returned_minor  bigint CHECK (returned_minor BETWEEN 0 AND amount_minor),  -- set when it is taken back
    currency        text NOT NULL,
    starts_at       timestamptz NOT NULL,
    ends_at         timestamptz NOT NULL CHECK (ends_at > starts_at),
    until_before    timestamptz,  -- with anchor_before, what taking it back restores
    anchor_before   integer,
    version         integer NOT NULL,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions
);
CREATE INDEX periods_by_subscription ON periods (tenant_id, subscription_id, ends_at);

-- Time that a person gave.
CREATE TABLE extensions (
    tenant_id       text NOT NULL,
    subscription_id text NOT NULL,
    idempotency_key text NOT NULL,
    request_hash    text NOT NULL,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, subscription_id, idempotency_key),
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions
);

-- This primary key is why a customer is told of a receipt once.
CREATE TABLE settlements (
    tenant_id   text NOT NULL,
    receipt_id  text NOT NULL,
    customer_id text NOT NULL,
    PRIMARY KEY (tenant_id, receipt_id, customer_id)
);

-- A customer's entries since they were last settled, and one line for all before. So settling costs the same in their
-- tenth year as in their first. Lines are added and not updated, since a credit takes no lock.
CREATE TABLE credit_lines (
    tenant_id      text NOT NULL,
    customer_id    text NOT NULL,
    entry_id       text NOT NULL,  -- the last of those that it sums
    receipt_id     text,
    currency       text NOT NULL,
    credit_minor   bigint NOT NULL,
    reserved_minor bigint NOT NULL,
    PRIMARY KEY (tenant_id, customer_id, entry_id)
);

CREATE FUNCTION add_credit_lines() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO credit_lines
    SELECT tenant_id, substr(account, length('customer:') + 1), id, receipt_id, currency, minor,
           CASE other WHEN 'reserved' THEN -minor ELSE 0 END
    FROM after, LATERAL (VALUES (credit, debit, amount_minor), (debit, credit, -amount_minor)) AS side(account, other, minor)
    WHERE account LIKE 'customer:%';
    RETURN NULL;
END $$;
CREATE TRIGGER add_credit_lines AFTER INSERT ON entries REFERENCING NEW TABLE AS after
    EXECUTE FUNCTION add_credit_lines();

CREATE INDEX open_debts ON reviews (tenant_id, customer_id) WHERE kind = 'negative_balance' AND status = 'open';

-- Whether an expiry shuts a login out. No row: off.
CREATE TABLE cutoffs (
    tenant_id    text PRIMARY KEY REFERENCES tenants,
    state        text NOT NULL DEFAULT 'off' CHECK (state IN ('off', 'on', 'paused')),
    reason       text,
    wave_percent integer NOT NULL DEFAULT 10,
    confirmed_at timestamptz CHECK (confirmed_at IS NOT NULL OR state = 'off'),
    version      integer NOT NULL DEFAULT 1
);

-- What the network should allow now. It reads no clock: a timer job makes each cut-off, so that the switch can stop it.
CREATE VIEW wanted_access AS
SELECT subscriptions.tenant_id, subscriptions.id AS subscription_id, customer_id, login, status,
       subscriptions.enabled AND NOT suspended AND cut_off_at IS NULL AS may_log_in,
       CASE WHEN cutoffs.state = 'on' THEN grace_until END AS until,
       download_kbps, upload_kbps, late_since, restoring_since, subscriptions.version
FROM subscriptions
JOIN plans ON (plans.tenant_id, plans.id) = (subscriptions.tenant_id, plan_id)
LEFT JOIN cutoffs ON cutoffs.tenant_id = subscriptions.tenant_id;
