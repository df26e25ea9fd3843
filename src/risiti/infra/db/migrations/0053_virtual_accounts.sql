-- A bank account that a provider keeps for one customer. A closed one keeps its row, since a deposit may still come.

CREATE TABLE virtual_accounts (
    tenant_id         text NOT NULL,
    id                text NOT NULL,
    connection_id     text NOT NULL,
    customer_id       text NOT NULL,
    status            text NOT NULL CHECK (status IN ('pending', 'active', 'closing', 'closed')),
    reference         text NOT NULL,  -- with email, what the provider knows it by; committed before the first call
    email             text NOT NULL,
    account_number    text,
    bank_name         text,
    account_name      text,
    currency          text,
    provider_id       text,
    deposit_reference text NOT NULL,  -- the account reference that its deposits bear
    account_holder    text,           -- the provider's id for the customer, where a number can pass to someone else
    created_at        timestamptz NOT NULL,
    closed_at         timestamptz,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, reference),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers,
    CHECK (status <> 'active' OR (account_number, bank_name, currency, provider_id) IS NOT NULL),
    CHECK ((status = 'closed') = (closed_at IS NOT NULL))
);
CREATE UNIQUE INDEX one_virtual_account_per_customer ON virtual_accounts (tenant_id, customer_id, connection_id)
    WHERE status <> 'closed';
CREATE INDEX virtual_accounts_by_customer ON virtual_accounts (tenant_id, customer_id);
CREATE INDEX virtual_accounts_by_deposit ON virtual_accounts (tenant_id, deposit_reference);
CREATE INDEX virtual_accounts_by_email ON virtual_accounts (tenant_id, lower(email));
