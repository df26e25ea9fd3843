-- Entries and events keep the time that a wrong clock gave them. For each such time, this says when it really was.
CREATE TABLE true_times (
    tenant_id text NOT NULL REFERENCES tenants,
    shown_at  timestamptz NOT NULL,
    true_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, shown_at)
);
