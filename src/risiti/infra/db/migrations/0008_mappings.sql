-- How to read a bank's or a gateway's export.

CREATE TABLE mappings (
    tenant_id  text NOT NULL REFERENCES tenants,
    id         text NOT NULL,
    name       text NOT NULL,
    rules      json NOT NULL,
    enabled    boolean NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, name)
);
