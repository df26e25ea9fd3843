-- M-Pesa Bill Manager. A bill is an order's invoice; the money is the order's, and is in the books.

CREATE TABLE bills (
    tenant_id       text NOT NULL,
    id              text NOT NULL,
    connection_id   text NOT NULL,
    order_id        text NOT NULL,
    order_reference text NOT NULL,  -- which the payer gives as the account
    amount_minor    bigint NOT NULL CHECK (amount_minor > 0),
    title           text NOT NULL,
    period          text NOT NULL,
    due_date        date NOT NULL,
    name            text NOT NULL,
    phone           text NOT NULL,
    items           json NOT NULL,
    status          text NOT NULL CHECK (status IN ('pending', 'sent', 'failed', 'cancelled')),
    failure         text,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders
);
CREATE INDEX bills_by_order ON bills (tenant_id, order_reference);
CREATE UNIQUE INDEX one_standing_bill_per_order ON bills (tenant_id, order_id) WHERE status IN ('pending', 'sent');

-- A row is committed before the call, so this primary key is why a payer gets at most one receipt by SMS.
CREATE TABLE bill_acknowledgements (
    tenant_id  text NOT NULL,
    receipt_id text NOT NULL,
    bill_id    text NOT NULL,
    confirmed  boolean NOT NULL,  -- false while we do not know that it arrived
    PRIMARY KEY (tenant_id, receipt_id),
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts,
    FOREIGN KEY (tenant_id, bill_id) REFERENCES bills
);
CREATE INDEX bill_acknowledgements_by_bill ON bill_acknowledgements (tenant_id, bill_id);
