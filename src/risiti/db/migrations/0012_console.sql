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
