-- What providers say that they hold, beside what the books say.

-- One row for each connection, made when it is first needed.
CREATE TABLE balance_watches (
    tenant_id     text NOT NULL,
    connection_id text NOT NULL,
    counted_to    timestamptz,                  -- the entries made before this are summed in `counted`
    counted       json NOT NULL DEFAULT '{}',   -- by currency, without the opening figure
    request_id    text,                         -- of the question whose answer is awaited
    asked_at      timestamptz,
    answers       json NOT NULL DEFAULT '[]',   -- so far, if several accounts add up to the balance
    problem       text,                         -- why the last try gave no reading
    failing_since timestamptz,
    PRIMARY KEY (tenant_id, connection_id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

-- Two readings of each currency are kept: the one that the books start from, and the latest.
CREATE TABLE balance_readings (
    tenant_id          text NOT NULL,
    connection_id      text NOT NULL,
    currency           text NOT NULL,
    role               text NOT NULL CHECK (role IN ('opening', 'latest')),
    id                 text NOT NULL,  -- the same in both roles while they are one reading
    at                 timestamptz NOT NULL,
    typed_by           text,           -- null if the provider was asked
    spendable_minor    bigint NOT NULL,
    rest_minor         bigint,         -- null if the provider does not say
    for_phones_minor   bigint,
    sending_minor      bigint NOT NULL,  -- the most that open payouts may have taken by then
    gone_back_minor    bigint NOT NULL,  -- refunds that may not have come out of the spendable part
    counted_to         timestamptz NOT NULL,  -- the next three cover the entries made before this
    after_minor        bigint NOT NULL,  -- money that moved after the reading
    after_wallet_minor bigint NOT NULL,  -- the part of that which is neither a payment nor a settlement
    near               json NOT NULL,    -- money that moved so near the reading that it may be on the other side
    differs_since      timestamptz,
    PRIMARY KEY (tenant_id, connection_id, currency, role),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

CREATE TABLE balance_adjustments (
    tenant_id       text NOT NULL,
    id              text NOT NULL,
    connection_id   text NOT NULL,
    amount_minor    bigint NOT NULL CHECK (amount_minor <> 0),
    currency        text NOT NULL,
    kind            text NOT NULL CHECK (kind IN ('fees', 'bank', 'other')),
    reason          text NOT NULL,
    actor           text NOT NULL,
    idempotency_key text NOT NULL,
    request_hash    text NOT NULL,
    created_at      timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, idempotency_key),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

-- A customer has one opening balance. A provider's is corrected as older money comes to light.
DROP INDEX one_opening_balance;
CREATE UNIQUE INDEX one_opening_balance ON entries (tenant_id, cause_id)
    WHERE (debit = 'opening' OR credit = 'opening') AND cause_id NOT LIKE 'con\_%';

-- Limits the pulls that gaps in a running balance cause, over all processes.
CREATE TABLE gap_pulls (
    tenant_id     text NOT NULL,
    connection_id text NOT NULL,
    wanted_from   timestamptz,  -- set while a pull is waiting
    pulled_at     timestamptz,
    PRIMARY KEY (tenant_id, connection_id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

INSERT INTO jobs (tenant_id, id, kind, lane, once, payload, run_at, created_at)
SELECT tenant_id, 'job_' || substr(id, 5), 'balance.read', id, id, '{}', now() + interval '10 minutes', now()
FROM connections;
