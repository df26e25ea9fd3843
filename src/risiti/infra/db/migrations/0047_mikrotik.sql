-- MikroTik routers that are driven through their API with no RADIUS, and the walled garden.

CREATE TABLE mikrotik_routers (
    tenant_id         text NOT NULL REFERENCES tenants,
    id                text NOT NULL,
    name              text NOT NULL,
    address           text NOT NULL,
    port              integer NOT NULL,
    username          text NOT NULL,
    sealed            bytea NOT NULL,
    fingerprint       text NOT NULL,  -- the SHA-256 of its certificate, in lower-case hex
    enabled           boolean NOT NULL,
    unreachable_since timestamptz,
    last_error        text,
    created_at        timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
-- A router shows one certificate at all its addresses. Two tenants on it could cut off each other's subscribers.
CREATE UNIQUE INDEX mikrotik_routers_unshared ON mikrotik_routers (fingerprint) WHERE enabled;

-- What each router had for a login when it was last written.
CREATE TABLE mikrotik_secrets (
    tenant_id     text NOT NULL,
    login         text NOT NULL,
    router_id     text NOT NULL,
    is_there      boolean NOT NULL,
    is_shut       boolean NOT NULL,  -- by Risiti
    is_behind     boolean NOT NULL,  -- a write is waiting
    profile       text,              -- the last that it had outside the walled garden
    before_garden text[],            -- as in radius_logins
    PRIMARY KEY (tenant_id, login, router_id),
    FOREIGN KEY (tenant_id, router_id) REFERENCES mikrotik_routers
);

-- A row for each tenant that has set network access up, in either way.
CREATE VIEW networks AS
SELECT tenant_id, bool_or(enabled) AS enabled, min(created_at) AS created_at,
       (array_agg(kind ORDER BY enabled DESC, created_at DESC))[1] AS kind
FROM (SELECT tenant_id, enabled, created_at, 'radius' AS kind FROM radius_databases
      UNION ALL SELECT tenant_id, enabled, created_at, 'mikrotik' FROM mikrotik_routers) AS parts
GROUP BY tenant_id;

-- A row for each tenant whose expired subscribers are let into a walled garden, and not refused.
CREATE TABLE walled_gardens (tenant_id text PRIMARY KEY REFERENCES tenants);

-- Null unless the login has been in the walled garden since it was shut. Then, the sessions that were open before.
ALTER TABLE radius_logins ADD COLUMN before_garden text[];

ALTER TABLE plans ADD COLUMN ppp_profile text;
