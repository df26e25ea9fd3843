-- A member's authenticator app. Like a password, it belongs to one tenant's account and proves nothing about another's.
CREATE TABLE second_factors (
    tenant_id        text NOT NULL,
    id               text NOT NULL,     -- the member's
    sealed           bytea NOT NULL,
    last_step        bigint NOT NULL,   -- of the last code taken, so that no code works twice
    recovery_digests bytea[] NOT NULL,  -- of the recovery codes that are still unused
    wrong_codes      integer NOT NULL DEFAULT 0,  -- since the last right one
    waits_until      timestamptz,       -- before which it cannot approve anything about money
    created_at       timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, id) REFERENCES staff
);

ALTER TABLE sessions
    ADD COLUMN by_link boolean NOT NULL DEFAULT false,  -- opened by a one-time link, and not by a password alone
    ADD COLUMN code_until timestamptz;                  -- until which its last code is recent; null before the first
