-- The tenant's own money, between a provider and a bank. One advisory lock for each tenant guards all its rows.
CREATE TABLE settlements (
    tenant_id         text NOT NULL,
    id                text NOT NULL,
    connection_id     text NOT NULL,
    kind              text NOT NULL CHECK (kind IN ('settlement', 'top_up')),
    key               text NOT NULL,
    entry_id          text,  -- of the request with which a person entered it
    number            text,
    route             text NOT NULL,
    status            text NOT NULL CHECK (status IN ('pending', 'withheld', 'sent', 'failed', 'void')),
    standing          text NOT NULL,  -- what the API calls its status
    destination       text NOT NULL CHECK (destination IN ('bank', 'wallet')),
    bank_account      text,
    amount_minor      bigint NOT NULL CHECK (amount_minor >= 0),
    fee_minor         bigint NOT NULL CHECK (fee_minor >= 0),
    currency          text NOT NULL,
    gross_minor       bigint,
    deductions        json NOT NULL,
    parts             json NOT NULL,
    listed            integer,  -- how many payments the provider has listed for it
    occurred_at       timestamptz NOT NULL,
    in_transit_minor  bigint NOT NULL CHECK (in_transit_minor BETWEEN 0 AND amount_minor),
    postings          json NOT NULL,  -- the bank's receipts that it is matched with
    refused           json NOT NULL,  -- the keys of those that a person unmatched
    confirmed_minor   bigint NOT NULL CHECK (confirmed_minor >= 0),  -- arrived, on a person's word
    lost_minor        bigint NOT NULL CHECK (lost_minor >= 0),       -- never reached the bank, and is written off
    is_checked        boolean NOT NULL,
    charged_minor     bigint NOT NULL CHECK (charged_minor >= 0),    -- deductions that no receipt had booked
    unexplained_minor bigint NOT NULL,
    left_out_minor    bigint NOT NULL CHECK (left_out_minor >= 0),
    earlier_minor     bigint NOT NULL CHECK (earlier_minor >= 0),
    lacking           integer NOT NULL,
    findings          json NOT NULL,
    is_accepted       boolean NOT NULL,
    written_off_minor bigint NOT NULL CHECK (written_off_minor >= 0),
    version           integer NOT NULL,
    created_at        timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, key, kind),  -- This is why it is booked once.
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);
CREATE INDEX settlements_by_time ON settlements (tenant_id, occurred_at);
CREATE INDEX settlements_open ON settlements (tenant_id, occurred_at)
    WHERE standing IN ('withheld', 'in_transit', 'short');
CREATE INDEX settlements_in_doubt ON settlements (tenant_id, connection_id, occurred_at)
    WHERE status = 'sent' AND (NOT is_checked OR lacking > 0 OR unexplained_minor <> 0 OR left_out_minor > 0);
CREATE INDEX settlements_of_earlier ON settlements (tenant_id, connection_id, occurred_at) WHERE earlier_minor > 0;
CREATE TRIGGER move_right_only BEFORE UPDATE ON settlements FOR EACH ROW WHEN (OLD.status <> NEW.status)
    EXECUTE FUNCTION move_right_only('pending', 'withheld', 'sent', 'failed void');

-- The payments that a provider lists for a settlement, with a row for each of a payment's keys.
CREATE TABLE listed_payments (
    tenant_id     text NOT NULL,
    settlement_id text NOT NULL,
    key           text NOT NULL,
    first_key     text NOT NULL,
    number        text,
    amount_minor  bigint,
    net_minor     bigint,
    occurred_at   timestamptz,
    PRIMARY KEY (tenant_id, settlement_id, key),
    FOREIGN KEY (tenant_id, settlement_id) REFERENCES settlements
);

-- A receipt that a settlement should count: a payment, or a refund or chargeback that may be netted against payments.
CREATE TABLE dues (
    tenant_id     text NOT NULL,
    receipt_id    text NOT NULL,
    connection_id text NOT NULL,
    occurred_at   timestamptz NOT NULL,
    settlement_id text,  -- the one that counted it
    left_out_of   text,  -- the first that should have
    is_waived     boolean NOT NULL DEFAULT false,  -- a person says that it was settled with no report
    is_inherited  boolean NOT NULL DEFAULT false,  -- booked before this table was, so it never counted as unsettled
    PRIMARY KEY (tenant_id, receipt_id)
);
CREATE INDEX dues_unsettled ON dues (tenant_id, connection_id, occurred_at) WHERE settlement_id IS NULL AND NOT is_waived;
CREATE INDEX dues_waived ON dues (tenant_id, connection_id, occurred_at) WHERE is_waived;
CREATE INDEX dues_by_settlement ON dues (tenant_id, settlement_id, receipt_id) WHERE settlement_id IS NOT NULL;
CREATE INDEX dues_left_out ON dues (tenant_id, left_out_of) WHERE left_out_of IS NOT NULL;

-- Set on a bank's credit or debit that is the tenant's own money. Such a receipt is not listed or counted.
ALTER TABLE receipts ADD settlement_id text;
