-- Tenants, their keys and connections, and the audit trail.

-- One row, sealed with the secret key, so that a node with another key can refuse to start.
CREATE TABLE installation (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key_check bytea NOT NULL
);

CREATE TABLE tenants (
    id             text PRIMARY KEY,
    name           text NOT NULL,
    mode           text NOT NULL CHECK (mode IN ('test', 'live')),
    time_zone      text NOT NULL,
    country        text NOT NULL,                 -- for phone numbers typed without a country code
    allow_networks cidr[] NOT NULL DEFAULT '{}',  -- non-public addresses that the operator lets it reach
    created_at     timestamptz NOT NULL
);

CREATE TABLE api_keys (
    tenant_id  text NOT NULL REFERENCES tenants,
    id         text NOT NULL,
    name       text NOT NULL,
    hint       text NOT NULL,
    digest     bytea NOT NULL UNIQUE,
    payouts    boolean NOT NULL,
    created_at timestamptz NOT NULL,
    revoked_at timestamptz,  -- in the future while a rotated key is being phased out
    PRIMARY KEY (tenant_id, id)
);

CREATE TABLE connections (
    tenant_id  text NOT NULL REFERENCES tenants,
    id         text NOT NULL UNIQUE,  -- a webhook's URL names no tenant
    provider   text NOT NULL,
    name       text NOT NULL,
    account    text NOT NULL,   -- names the provider's account in receipt keys; outlives a change of credentials
    sealed     bytea NOT NULL,  -- the credentials, and the secret behind the callback URLs
    base_url   text,
    books_from timestamptz,
    shared     boolean NOT NULL,  -- other systems also take payments here
    enabled    boolean NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

-- What all processes must agree on before they call a provider.
CREATE TABLE breakers (
    tenant_id       text NOT NULL,
    connection_id   text NOT NULL,
    call_failures   integer NOT NULL DEFAULT 0,  -- in a row
    result_failures integer NOT NULL DEFAULT 0,  -- apart, since an accepted push can still fail in its callback
    open_until      timestamptz,                 -- null: closed; past: half open
    probe_until     timestamptz,
    last_failure    json,
    next_call_at    timestamptz NOT NULL DEFAULT '-infinity',  -- paces status queries and listings
    PRIMARY KEY (tenant_id, connection_id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

-- Not per tenant: two tenants with one Daraja app would cancel each other's token.
CREATE TABLE provider_tokens (
    digest         bytea PRIMARY KEY,  -- of base URL, key and secret
    sealed         bytea,
    expires_at     timestamptz,
    fetching_until timestamptz
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END $$;

CREATE TABLE audit (
    tenant_id  text NOT NULL,
    id         text NOT NULL,
    subject_id text NOT NULL,
    before     text,
    after      text NOT NULL,
    note       text,
    actor      text NOT NULL,
    address    text,
    notice_id  text,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX audit_by_subject ON audit (tenant_id, subject_id);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION refuse_change();
