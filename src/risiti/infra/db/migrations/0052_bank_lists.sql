-- The last list of banks, or of one bank's branches, that a connection's provider gave.
CREATE TABLE bank_lists (
    tenant_id     text NOT NULL,
    connection_id text NOT NULL,
    country       text NOT NULL,
    bank_code     text NOT NULL,  -- whose branches these are, or '' for the banks themselves
    listed        json NOT NULL,
    fetched_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, connection_id, country, bank_code),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections (tenant_id, id)
);
