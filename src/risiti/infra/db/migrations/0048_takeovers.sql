-- What follows the speed in a MikroTik rate limit, as in '8M/16M 4M/8M 8/8'.
ALTER TABLE plans ADD burst text CHECK (burst IS NULL OR download_kbps IS NOT NULL);

-- What an earlier system knew of a login, and the network may have lost.
CREATE TABLE kept_logins (
    tenant_id text NOT NULL REFERENCES tenants,
    id        text NOT NULL,
    login     text NOT NULL,
    sealed    bytea NOT NULL,  -- The password.
    address   text,            -- Its fixed address.
    router    text,            -- The name of the router that it dials.
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, login)
);

CREATE TABLE takeovers (
    tenant_id   text NOT NULL REFERENCES tenants,
    id          text NOT NULL,
    source      text NOT NULL,
    state       text NOT NULL CHECK (state IN ('running', 'stopped', 'applied', 'switched', 'undoing', 'undone')),
    report      json NOT NULL,
    error       text,
    sealed      bytea,  -- Each login as it was before, until it has been put back.
    created_at  timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

-- The logins that a take-over has finished with. A later run leaves them alone, until an undo removes these rows.
CREATE TABLE takeover_logins (
    tenant_id   text NOT NULL,
    login       text NOT NULL,
    takeover_id text NOT NULL,
    source      text NOT NULL,
    -- Why it stays online as it was, for now: it is on the earlier system's plan for the unpaid, or that system
    -- disabled the customer and not the login.
    waits       text CHECK (waits IN ('unpaid', 'disabled')),
    pool        text,  -- The address pool that it gets once it has paid.
    PRIMARY KEY (tenant_id, login),
    FOREIGN KEY (tenant_id, takeover_id) REFERENCES takeovers
);
