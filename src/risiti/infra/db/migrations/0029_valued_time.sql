-- Paid time has a value, money can name its subscription, and a person can adjust a credit.

ALTER TABLE subscriptions
    ADD imported_until timestamptz,  -- the end of time that was paid for elsewhere, which is worth the plan's price
    ADD next_plan_id   text,
    ADD next_plan_at   timestamptz CHECK ((next_plan_at IS NULL) = (next_plan_id IS NULL)),
    ADD saved_for      boolean NOT NULL DEFAULT false,  -- money named it, and was too little for a period
    ADD renews_at_end  boolean NOT NULL DEFAULT false,  -- a person set its end, so credit waits until then
    ADD FOREIGN KEY (tenant_id, next_plan_id) REFERENCES plans;

-- The audit trail has each move of an end. Before the first one, the end was as it had been imported.
UPDATE subscriptions SET imported_until = (
    SELECT CASE WHEN before <> 'unpaid' THEN least(before::timestamptz, paid_until) END
    FROM coalesce((
        SELECT before FROM audit WHERE (audit.tenant_id, subject_id) = (subscriptions.tenant_id, subscriptions.id)
            AND before ~ '^(unpaid|\d{4}-)' ORDER BY id LIMIT 1), paid_until::text) AS first_move(before))
WHERE paid_until IS NOT NULL;

ALTER TABLE periods ADD receipt_id text;  -- the receipt whose arrival bought it
ALTER TABLE orders ADD subscription_id text, ADD FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions;
ALTER TABLE payments ADD subscription_id text, ADD FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions;

CREATE TABLE adjustments (
    tenant_id       text NOT NULL,
    id              text NOT NULL,
    customer_id     text NOT NULL,
    amount_minor    bigint NOT NULL CHECK (amount_minor <> 0),
    currency        text NOT NULL,
    reason          text NOT NULL,
    actor           text NOT NULL,
    idempotency_key text NOT NULL,
    request_hash    text NOT NULL,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, idempotency_key),
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers
);
CREATE INDEX adjustments_by_customer ON adjustments (tenant_id, customer_id);
