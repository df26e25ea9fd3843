-- Tags on subscriptions, and imported customers who are not texted yet.

ALTER TABLE subscriptions ADD tags jsonb NOT NULL DEFAULT '[]';  -- sorted, and in lower case

-- A row outlives its end, so that an event from before then is not texted by a job that runs after.
CREATE TABLE quiet_customers (
    tenant_id        text NOT NULL,
    customer_id      text NOT NULL,
    waits_for_owner  boolean NOT NULL,  -- if not, it also ends once the tenant has a connection
    since            timestamptz NOT NULL,
    ended_at         timestamptz,
    PRIMARY KEY (tenant_id, customer_id),
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers
);
CREATE INDEX quiet_customers_not_ended ON quiet_customers (tenant_id) WHERE ended_at IS NULL;
