-- SMS and email: the ways out, what was sent by them, and alerts to the operator.

CREATE TABLE channels (
    tenant_id    text NOT NULL REFERENCES tenants,
    id           text NOT NULL,
    gateway      text NOT NULL,
    medium       text NOT NULL CHECK (medium IN ('sms', 'email')),
    name         text NOT NULL,
    sealed       bytea NOT NULL,  -- the credentials
    settings     json NOT NULL,   -- those of them that are no secret
    base_url     text,
    priority     integer NOT NULL,
    enabled      boolean NOT NULL,
    last_failure json,            -- null once it sends again
    failed_at    timestamptz,
    created_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

CREATE TABLE messages (
    tenant_id     text NOT NULL REFERENCES tenants,
    id            text NOT NULL,
    kind          text NOT NULL CHECK (kind IN ('receipt', 'reminder', 'expiry', 'alert')),
    once          text NOT NULL,
    about_id      text NOT NULL,  -- the receipt, subscription or alert
    customer_id   text,
    phone         text,
    email         text CHECK (phone IS NOT NULL OR email IS NOT NULL),
    subject       text NOT NULL,
    text          text NOT NULL,
    paid_until    timestamptz,    -- a reminder or expiry notice is true only while this is the end date
    avoid_channel text,           -- the channel that an alert is about
    status        text NOT NULL DEFAULT 'waiting'
        CHECK (status IN ('waiting', 'sending', 'sent', 'uncertain', 'failed', 'withdrawn')),
    history       jsonb NOT NULL DEFAULT '[]',
    created_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, once),  -- why nobody is told the same thing twice
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers
);
CREATE INDEX messages_by_about ON messages (tenant_id, about_id);
CREATE INDEX messages_by_customer ON messages (tenant_id, customer_id, id) WHERE customer_id IS NOT NULL;

-- Only those that a tenant has changed.
CREATE TABLE message_templates (
    tenant_id text NOT NULL REFERENCES tenants,
    name      text NOT NULL,
    subject   text,
    text      text,
    enabled   boolean NOT NULL,
    PRIMARY KEY (tenant_id, name)
);

CREATE TABLE alert_contacts (
    tenant_id text PRIMARY KEY REFERENCES tenants,
    phones    text[] NOT NULL,
    emails    text[] NOT NULL
);

CREATE TABLE alerts (
    tenant_id  text NOT NULL REFERENCES tenants,
    id         text NOT NULL,
    kind       text NOT NULL,
    about_id   text NOT NULL,
    text       text NOT NULL,
    status     text NOT NULL CHECK (status IN ('raised', 'held', 'summarised')),
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX alerts_by_topic ON alerts (tenant_id, kind, about_id, created_at);
CREATE INDEX alerts_by_status ON alerts (tenant_id, status, created_at);
