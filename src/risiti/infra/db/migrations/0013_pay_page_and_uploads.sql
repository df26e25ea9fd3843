-- The pay page. A token is all that its URL holds, so it is unique among all tenants.

CREATE TABLE pay_pages (
    tenant_id   text PRIMARY KEY REFERENCES tenants,
    token       text NOT NULL UNIQUE,
    enabled     boolean NOT NULL,
    by_account  boolean NOT NULL,  -- false: only orders' links work
    connections text[] NOT NULL CHECK (NOT enabled OR connections <> '{}'),
    currency    text NOT NULL
);

CREATE TABLE pay_links (
    tenant_id text NOT NULL,
    order_id  text NOT NULL,
    token     text NOT NULL UNIQUE,
    PRIMARY KEY (tenant_id, order_id),
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders
);

-- A file that has been previewed in the console, so that confirming it does not mean sending it again.
CREATE TABLE uploads (
    tenant_id  text NOT NULL REFERENCES tenants,
    id         text NOT NULL,
    sealed     bytea NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
