-- FreeRADIUS on MySQL, the audit of what each login would really get, and the record of repairs.

ALTER TABLE radius_databases ADD kind text NOT NULL DEFAULT 'postgresql' CHECK (kind IN ('postgresql', 'mysql'));

-- Set while a login that was paid for would be refused all the same. The subscription is owed that time.
ALTER TABLE radius_logins ADD refused_at timestamptz;

-- Where a login differs from its subscription, as the last audit or the last write of that login found.
CREATE TABLE login_findings (
    tenant_id       text NOT NULL REFERENCES tenants,
    id              text NOT NULL,
    login           text NOT NULL,
    subscription_id text,
    kind            text NOT NULL
        CHECK (kind IN ('paid_but_refused', 'no_password', 'unpaid_but_accepted', 'wrong_speed', 'not_billed')),
    detail          text NOT NULL,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, login),
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions
);
CREATE INDEX login_findings_by_kind ON login_findings (tenant_id, kind);

CREATE TABLE login_repairs (
    tenant_id  text NOT NULL REFERENCES tenants,
    id         text NOT NULL,
    logins     text[] NOT NULL,
    automatic  boolean NOT NULL,
    sealed     bytea NOT NULL,  -- each row as it was before and after
    undone_at  timestamptz,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

INSERT INTO jobs (tenant_id, id, kind, lane, once, payload, run_at, created_at)
SELECT tenant_id, replace(id, 'rdb_', 'job_'), 'radius.audit', '', 'timer', '{}', now(), now() FROM radius_databases;

-- A tenant that sends no receipt for a renewal gets no new text in its place.
INSERT INTO message_templates (tenant_id, name, enabled)
SELECT tenant_id, 'receipt_not_restored', false FROM message_templates WHERE name = 'receipt_renewed' AND NOT enabled;
