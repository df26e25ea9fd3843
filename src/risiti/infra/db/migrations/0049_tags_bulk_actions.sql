-- One action on many subscribers. Its preview is stored, so that confirming it acts on exactly those.

CREATE TABLE bulk_actions (
    tenant_id    text NOT NULL REFERENCES tenants,
    id           text NOT NULL,
    selection    jsonb NOT NULL,
    action       jsonb NOT NULL,
    totals       json NOT NULL,   -- as they were previewed
    plan_version integer,         -- of the plan that it changes to, when it was previewed
    confirmed_by text,
    confirmed_at timestamptz CHECK ((confirmed_at IS NULL) = (confirmed_by IS NULL)),
    created_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

CREATE TABLE bulk_action_lines (
    tenant_id       text NOT NULL,
    id              text NOT NULL,
    action_id       text NOT NULL,
    subscription_id text NOT NULL,
    customer_id     text NOT NULL,
    status          text NOT NULL CHECK (status IN ('waiting', 'done', 'skipped')),
    effect          json NOT NULL,  -- foreseen while it waits, and what happened once it is done
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, action_id, customer_id, subscription_id),
    FOREIGN KEY (tenant_id, action_id) REFERENCES bulk_actions ON DELETE CASCADE,
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions
);

ALTER TABLE messages
    DROP CONSTRAINT messages_kind_check,
    ADD CHECK (kind IN ('receipt', 'receipt_update', 'reminder', 'expiry', 'update', 'alert', 'announcement')) NOT VALID;
