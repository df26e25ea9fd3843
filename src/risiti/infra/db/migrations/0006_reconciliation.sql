-- Reconciliation, and what imports and exports need.

CREATE TABLE reports (
    tenant_id     text NOT NULL,
    id            text NOT NULL,
    connection_id text NOT NULL,
    source        text NOT NULL CHECK (source IN ('pull', 'file')),
    agrees        boolean NOT NULL,
    body          json NOT NULL,
    created_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

-- The receipts that a run under way has seen listed, so that it need not hold them in memory.
CREATE TABLE sightings (
    tenant_id  text NOT NULL,
    report_id  text NOT NULL,
    receipt_id text NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, report_id, receipt_id)
);

-- How far each connection's hourly pulls have come.
CREATE TABLE pull_cursors (
    tenant_id      text NOT NULL,
    connection_id  text NOT NULL,
    pulled_until   timestamptz NOT NULL,
    doubted_from   timestamptz,  -- answers have been wrongly empty since then
    repeated_until timestamptz,  -- doubted time up to here has had its second pull
    PRIMARY KEY (tenant_id, connection_id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

CREATE TABLE lookups (
    tenant_id     text NOT NULL,
    id            text NOT NULL,
    connection_id text NOT NULL,
    code          text NOT NULL,
    since         timestamptz,
    status        text NOT NULL CHECK (status IN ('pending', 'known', 'booked', 'parked', 'earlier', 'failed')),
    receipt_id    text,
    message       text,
    asks          integer NOT NULL,
    actor         text NOT NULL,
    created_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts
);

-- The predicates are always true. They keep a look-up by id, planned for a young table, from reading these whole.
CREATE INDEX receipts_by_time ON receipts (tenant_id, occurred_at, id) WHERE occurred_at IS NOT NULL;
CREATE INDEX entries_by_time ON entries (tenant_id, created_at, id) WHERE created_at IS NOT NULL;

-- The cause of an opening balance is its customer.
CREATE UNIQUE INDEX one_opening_balance ON entries (tenant_id, cause_id) WHERE debit = 'opening' OR credit = 'opening';
