ALTER TABLE payments
    ADD tries jsonb NOT NULL DEFAULT '[]',  -- one for each connection, if the payment names several
    ADD awaits_try boolean NOT NULL DEFAULT false,  -- it has moved to connection_id, which has not been called yet
    ADD description text,
    ADD payer_name text,
    ADD channels jsonb NOT NULL DEFAULT '[]';

-- The references in payments.tries, so that a notice about any try finds its payment.
CREATE TABLE try_references (
    tenant_id          text NOT NULL,
    provider_reference text NOT NULL,
    payment_id         text NOT NULL,
    PRIMARY KEY (tenant_id, provider_reference, payment_id),
    FOREIGN KEY (tenant_id, payment_id) REFERENCES payments
);
