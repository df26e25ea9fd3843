-- Trials of a connection against its provider.

CREATE TABLE trials (
    tenant_id     text NOT NULL,
    id            text NOT NULL,
    connection_id text NOT NULL,
    against       text NOT NULL CHECK (against IN ('simulator', 'sandbox', 'live')),
    plan          jsonb NOT NULL,   -- the sums, the payer, and the money out that was asked for
    progress      jsonb NOT NULL,   -- by step: its attempt, and what the books cannot tell of it
    step          text NOT NULL,    -- the one last started, under which exchanges are recorded
    attempt       integer NOT NULL,
    marks         text[] NOT NULL,  -- an exchange that has one of these in it is the trial's own
    report        json,             -- these two are set when it ends, and never change
    file          text,
    created_at    timestamptz NOT NULL,
    ended_at      timestamptz,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);
CREATE UNIQUE INDEX one_open_trial_per_connection ON trials (tenant_id, connection_id) WHERE ended_at IS NULL;

-- With secrets blanked. They are deleted when the trial ends, and its file has personal details replaced too.
CREATE TABLE trial_exchanges (
    tenant_id text NOT NULL,
    id        text NOT NULL,
    trial_id  text NOT NULL,
    step      text NOT NULL,
    attempt   integer NOT NULL,
    claim     text NOT NULL CHECK (claim IN ('marked', 'own_call', 'refused', 'other')),
    size      integer NOT NULL,
    exchange  json NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, trial_id) REFERENCES trials
);
CREATE INDEX trial_exchanges_by_step ON trial_exchanges (tenant_id, trial_id, step, attempt, claim);

-- They are on the connection's own row, so that a webhook learns of an open trial without a query.
ALTER TABLE connections
    ADD COLUMN open_trial text,
    ADD COLUMN trial_status text NOT NULL DEFAULT 'not_yet_tried'
        CHECK (trial_status IN ('not_yet_tried', 'simulated', 'passed', 'failed'));
