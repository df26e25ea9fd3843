-- The books. These constraints are the last guard: they hold even if the Python is wrong.

CREATE TABLE customers (
    tenant_id      text NOT NULL REFERENCES tenants,
    id             text NOT NULL,
    account_number text NOT NULL,
    account_key    text NOT NULL,  -- without case, spaces or dashes
    name           text NOT NULL,
    phone          text,
    email          text,
    enabled        boolean NOT NULL,
    version        integer NOT NULL,
    created_at     timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, account_key)
);

-- Payers whom a clerk has tied to a customer, for money that names no account.
CREATE TABLE payers (
    tenant_id   text NOT NULL,
    payer_key   text NOT NULL,
    customer_id text NOT NULL,
    PRIMARY KEY (tenant_id, payer_key),
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers
);

CREATE TABLE orders (
    tenant_id     text NOT NULL REFERENCES tenants,
    id            text NOT NULL,
    reference     text NOT NULL,
    reference_key text NOT NULL,
    customer_id   text,
    amount_minor  bigint NOT NULL CHECK (amount_minor > 0),
    paid_minor    bigint NOT NULL CHECK (paid_minor BETWEEN 0 AND amount_minor),
    currency      text NOT NULL,
    status        text NOT NULL CHECK (status IN ('pending', 'processing', 'cancelled', 'paid', 'reversed')),
    metadata      json NOT NULL,
    version       integer NOT NULL,
    created_at    timestamptz NOT NULL,
    paid_at       timestamptz,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, reference),
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers
);
CREATE INDEX orders_by_key ON orders (tenant_id, reference_key);

CREATE TABLE payments (
    tenant_id          text NOT NULL,
    id                 text NOT NULL,
    connection_id      text NOT NULL,
    idempotency_key    text NOT NULL,
    request_hash       text NOT NULL,
    reference          text,
    provider_reference text,
    code               text,  -- what a push sends as its account reference
    customer_id        text,
    order_id           text,
    order_reference    text,
    amount_minor       bigint NOT NULL CHECK (amount_minor > 0),
    currency           text NOT NULL,
    phone              text,
    email              text,
    return_url         text,
    checkout_url       text,
    status             text NOT NULL CHECK (
        status IN ('pending', 'processing', 'failed', 'cancelled', 'abandoned', 'held', 'completed')),
    outcome_unknown    boolean NOT NULL,
    late               boolean NOT NULL,
    failure            json,
    held_because       text,
    metadata           json NOT NULL,
    version            integer NOT NULL,
    created_at         timestamptz NOT NULL,
    completed_at       timestamptz,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, idempotency_key),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers,
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders
);
CREATE UNIQUE INDEX payments_by_reference ON payments (tenant_id, reference) WHERE reference IS NOT NULL;
CREATE UNIQUE INDEX payments_by_code ON payments (tenant_id, code) WHERE code IS NOT NULL;
CREATE INDEX payments_by_provider_reference ON payments (tenant_id, provider_reference)
    WHERE provider_reference IS NOT NULL;
CREATE INDEX payments_by_order ON payments (tenant_id, order_id) WHERE order_id IS NOT NULL;
CREATE UNIQUE INDEX one_open_payment_per_order ON payments (tenant_id, order_id)
    WHERE order_id IS NOT NULL AND status IN ('pending', 'processing');
CREATE UNIQUE INDEX one_completed_payment_per_order ON payments (tenant_id, order_id)
    WHERE order_id IS NOT NULL AND status = 'completed';

-- Each argument lists the states of one step, and a row never goes back a step or sideways.
CREATE FUNCTION move_right_only() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    was integer;
    becomes integer;
BEGIN
    FOR step IN 0 .. TG_NARGS - 1 LOOP
        IF OLD.status = ANY (string_to_array(TG_ARGV[step], ' ')) THEN was = step; END IF;
        IF NEW.status = ANY (string_to_array(TG_ARGV[step], ' ')) THEN becomes = step; END IF;
    END LOOP;
    IF becomes < was OR (becomes = was AND OLD.status NOT IN ('pending', 'processing')) THEN
        RAISE EXCEPTION '% % cannot go from % to %', TG_TABLE_NAME, OLD.id, OLD.status, NEW.status;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER move_right_only BEFORE UPDATE ON payments FOR EACH ROW WHEN (OLD.status <> NEW.status)
    EXECUTE FUNCTION move_right_only('pending', 'processing', 'failed cancelled abandoned', 'held', 'completed');
CREATE TRIGGER move_right_only BEFORE UPDATE ON orders FOR EACH ROW WHEN (OLD.status <> NEW.status)
    EXECUTE FUNCTION move_right_only('pending processing', 'cancelled paid', 'reversed');

CREATE TABLE receipts (
    tenant_id         text NOT NULL,
    id                text NOT NULL,
    connection_id     text,  -- null for cash
    leg               text NOT NULL CHECK (leg IN ('in', 'out', 'fee', 'reversal')),
    direction         text NOT NULL CHECK (direction IN ('in', 'out')),
    number            text,
    network           text,  -- set when other connections may report the same money
    network_code      text,
    shortcode         text,
    amount_minor      bigint NOT NULL CHECK (amount_minor > 0),
    fee_minor         bigint NOT NULL CHECK (fee_minor >= 0),
    surcharge_minor   bigint NOT NULL CHECK (surcharge_minor >= 0),  -- the part of the amount that paid the fee
    currency          text NOT NULL,
    account_reference text,
    payer_name        text,
    payer_phone       text,
    payer_key         text,
    occurred_at       timestamptz NOT NULL,
    occurred_until    timestamptz NOT NULL,  -- the money moved between the two
    route             text NOT NULL,         -- by which we first heard
    customer_id       text,
    order_id          text,
    order_reference   text,
    payment_id        text,
    assigned_by       text,  -- the clerk who chose the owner
    merged_into       text,  -- void: the receipt that holds its money, or itself if none moved
    version           integer NOT NULL,
    created_at        timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers,
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders,
    FOREIGN KEY (tenant_id, payment_id) REFERENCES payments
);
CREATE INDEX receipts_by_number ON receipts (tenant_id, number) WHERE number IS NOT NULL;
CREATE INDEX receipts_by_payment ON receipts (tenant_id, payment_id) WHERE payment_id IS NOT NULL;
CREATE INDEX receipts_by_order ON receipts (tenant_id, order_id) WHERE order_id IS NOT NULL;
CREATE INDEX receipts_by_customer ON receipts (tenant_id, customer_id, id) WHERE customer_id IS NOT NULL;
CREATE INDEX receipts_with_code ON receipts (tenant_id, amount_minor, occurred_until, occurred_at)
    WHERE network_code IS NOT NULL;
CREATE INDEX receipts_without_code ON receipts (tenant_id, amount_minor, occurred_until, occurred_at)
    WHERE network IS NOT NULL AND network_code IS NULL;

-- This primary key is why money is booked once.
CREATE TABLE receipt_keys (
    tenant_id  text NOT NULL,
    leg        text NOT NULL,
    key        text NOT NULL,
    receipt_id text NOT NULL,
    PRIMARY KEY (tenant_id, key, leg),
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts
);
CREATE INDEX receipt_keys_by_receipt ON receipt_keys (tenant_id, receipt_id);
CREATE UNIQUE INDEX one_mpesa_code_per_receipt ON receipt_keys (tenant_id, receipt_id, leg)
    WHERE key LIKE 'mpesa:%';

-- One line holds both sides, so the ledger balances by construction. Balances are sums, never rows.
CREATE TABLE entries (
    tenant_id    text NOT NULL,
    id           text NOT NULL,
    debit        text NOT NULL,
    credit       text NOT NULL CHECK (credit <> debit),
    amount_minor bigint NOT NULL CHECK (amount_minor > 0),
    currency     text NOT NULL,
    memo         text NOT NULL,
    receipt_id   text,  -- whose money moves
    cause_id     text,  -- the payout or subscription that moves it, if any
    created_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts
);
CREATE INDEX entries_by_receipt ON entries (tenant_id, receipt_id) WHERE receipt_id IS NOT NULL;
CREATE INDEX entries_by_cause ON entries (tenant_id, cause_id) WHERE cause_id IS NOT NULL;
CREATE INDEX entries_to_customer ON entries (tenant_id, credit) WHERE credit LIKE 'customer:%';
CREATE INDEX entries_from_customer ON entries (tenant_id, debit) WHERE debit LIKE 'customer:%';
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON entries EXECUTE FUNCTION refuse_change();

CREATE FUNCTION credit_of(tenant text, customer text) RETURNS TABLE (currency text, balance_minor bigint)
LANGUAGE sql STABLE AS $$
    SELECT currency, sum(amount_minor)::bigint FROM (
        SELECT currency, amount_minor FROM entries
        WHERE tenant_id = tenant AND credit = 'customer:' || customer AND credit LIKE 'customer:%'
        UNION ALL
        SELECT currency, -amount_minor FROM entries
        WHERE tenant_id = tenant AND debit = 'customer:' || customer AND debit LIKE 'customer:%'
    ) AS lines GROUP BY currency
$$;

CREATE TABLE notices (
    tenant_id     text NOT NULL,
    id            text NOT NULL,
    connection_id text,
    route         text NOT NULL CHECK (route IN ('webhook', 'query', 'listing', 'file', 'staff')),
    kind          text NOT NULL,
    topic         text,  -- with attempt_id, what the URL said: needed to read the body again
    attempt_id    text,
    body          bytea NOT NULL,  -- as it came, but for secrets
    reading       json,            -- what it said, kept while it waits for a person or a provider
    outcome       text NOT NULL,
    receipt_id    text,
    subject_id    text,  -- the payment or payout
    digest        text,  -- of a body that we asked for, which is not kept again unless it is news
    news          boolean NOT NULL,  -- whether it changed anything
    actor         text NOT NULL,
    address       text,
    created_at    timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX notices_by_receipt ON notices (tenant_id, receipt_id) WHERE receipt_id IS NOT NULL;
CREATE INDEX notices_by_subject ON notices (tenant_id, subject_id) WHERE subject_id IS NOT NULL;
CREATE INDEX notices_by_digest ON notices (tenant_id, digest) WHERE digest IS NOT NULL;

CREATE TABLE reviews (
    tenant_id     text NOT NULL,
    id            text NOT NULL,
    kind          text NOT NULL,
    subject       text NOT NULL,  -- a row's id, or the key of money that waits; its lock guards the review
    status        text NOT NULL CHECK (status IN ('open', 'resolved')),
    summary       text NOT NULL,
    receipt_id    text,
    payment_id    text,
    customer_id   text,
    notice_id     text,
    amount_minor  bigint,
    currency      text,
    resolution    text,
    resolved_by   text,
    version       integer NOT NULL,
    created_at    timestamptz NOT NULL,
    resolved_at   timestamptz,
    PRIMARY KEY (tenant_id, id),
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts
);
CREATE INDEX reviews_by_subject ON reviews (tenant_id, subject);
CREATE INDEX reviews_by_receipt ON reviews (tenant_id, receipt_id) WHERE receipt_id IS NOT NULL;
CREATE INDEX reviews_open ON reviews (tenant_id, id) WHERE status = 'open';
