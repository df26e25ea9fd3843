-- Events, the jobs that follow from them, and the merchant's endpoints.

CREATE TABLE events (
    tenant_id  text NOT NULL,
    id         text NOT NULL,
    type       text NOT NULL,
    subject_id text NOT NULL,
    data       json NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX events_by_subject ON events (tenant_id, subject_id);

-- Each event of these types (null: of any) makes a job of this kind, in this lane.
CREATE TABLE listeners (
    tenant_id text NOT NULL REFERENCES tenants,
    kind      text NOT NULL,
    lane      text NOT NULL,
    types     text[],
    PRIMARY KEY (tenant_id, kind, lane)
);

CREATE TABLE jobs (
    tenant_id   text NOT NULL,
    id          text NOT NULL,
    kind        text NOT NULL,
    lane        text NOT NULL,  -- an endpoint, a connection, a router: a slow lane delays no other
    subject_id  text,
    once        text,           -- at most one job of a kind ever has this name
    payload     json NOT NULL,
    status      text NOT NULL DEFAULT 'waiting' CHECK (status IN ('waiting', 'running', 'done', 'dead')),
    run_at      timestamptz NOT NULL,       -- while running, the end of the lease
    attempt     integer NOT NULL DEFAULT 0, -- rises with each claim, and fences off a stale worker
    failures    integer NOT NULL DEFAULT 0,
    history     jsonb NOT NULL DEFAULT '[]',
    created_at  timestamptz NOT NULL,
    finished_at timestamptz,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX jobs_waiting ON jobs (tenant_id, kind, lane, run_at) WHERE status = 'waiting';
CREATE INDEX jobs_running ON jobs (run_at) WHERE status = 'running';
CREATE INDEX jobs_dead ON jobs (tenant_id, id) WHERE status = 'dead';
CREATE INDEX jobs_by_subject ON jobs (tenant_id, subject_id) WHERE subject_id IS NOT NULL;
CREATE UNIQUE INDEX jobs_once ON jobs (tenant_id, kind, once) WHERE once IS NOT NULL;

CREATE FUNCTION wake_workers() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY risiti_jobs;
    RETURN NULL;
END $$;
CREATE TRIGGER wake_workers AFTER INSERT ON jobs EXECUTE FUNCTION wake_workers();

CREATE TABLE endpoints (
    tenant_id      text NOT NULL REFERENCES tenants,
    id             text NOT NULL,
    url            text NOT NULL,
    types          text[],
    sealed         bytea NOT NULL,
    previous       bytea,        -- the secret before the last rotation, which signs too for a while
    previous_until timestamptz,
    enabled        boolean NOT NULL,
    created_at     timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
