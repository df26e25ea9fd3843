-- A tenant's RADIUS database, its routers, and what we have written for each login.

CREATE TABLE radius_databases (
    tenant_id         text NOT NULL UNIQUE REFERENCES tenants,
    id                text NOT NULL,
    host              text NOT NULL,
    port              integer NOT NULL,
    database          text NOT NULL,
    username          text NOT NULL,
    sealed            bytea NOT NULL,
    tls               text NOT NULL CHECK (tls IN ('verify', 'require', 'off')),
    identity          text NOT NULL,  -- what the server says that it is, however its address is spelt
    enabled           boolean NOT NULL,
    unreachable_since timestamptz,
    last_error        text,
    created_at        timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
-- FreeRADIUS's tables have no tenant column, so two tenants in one database could cut off each other's subscribers.
CREATE UNIQUE INDEX radius_databases_unshared ON radius_databases (identity) WHERE enabled;

CREATE TABLE routers (
    tenant_id         text NOT NULL REFERENCES tenants,
    id                text NOT NULL,
    name              text NOT NULL,
    address           text NOT NULL,
    port              integer NOT NULL,
    sealed            bytea NOT NULL,
    nas_address       inet NOT NULL,  -- as radacct shows it, which behind NAT is not where to send
    method            text NOT NULL CHECK (method IN ('disconnect', 'coa')),
    enabled           boolean NOT NULL,
    unreachable_since timestamptz,
    last_error        text,
    created_at        timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CREATE UNIQUE INDEX routers_by_nas_address ON routers (tenant_id, nas_address) WHERE enabled;

-- A change is told from a repeat by comparing with this row, which commits with the jobs that the change causes.
CREATE TABLE radius_logins (
    tenant_id       text NOT NULL,
    login           text NOT NULL,
    subscription_id text NOT NULL,  -- the last to have it
    shut_at         timestamptz,
    expiration      timestamptz,
    rate_limit      text,
    timer           timestamptz,    -- the earliest that an open session's Session-Timeout may end it
    awaited         text[] NOT NULL,  -- the jobs that must end before the subscriber counts as restored
    PRIMARY KEY (tenant_id, login),
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions
);
CREATE INDEX radius_logins_by_subscription ON radius_logins (tenant_id, subscription_id);
