-- Money out: payouts, refunds, and money that is taken back.

CREATE TABLE payouts (
    tenant_id          text NOT NULL,
    id                 text NOT NULL,
    connection_id      text NOT NULL,
    kind               text NOT NULL CHECK (kind IN ('payout', 'refund')),
    idempotency_key    text NOT NULL,
    request_hash       text NOT NULL,
    reference          text,
    provider_reference text NOT NULL,  -- ours: random, and the same on every try
    provider_id        text,
    amount_minor       bigint NOT NULL CHECK (amount_minor > 0),
    currency           text NOT NULL,
    destination        json CHECK ((destination IS NOT NULL) = (kind = 'payout')),
    refund_of          text CHECK ((refund_of IS NOT NULL) = (kind = 'refund')),
    reason             text,
    status             text NOT NULL CHECK (status IN ('pending', 'processing', 'failed', 'completed', 'reversed')),
    sends              integer NOT NULL,  -- requests that may have left; committed before each one does
    first_sent_at      timestamptz,
    last_sent_at       timestamptz,
    outcome_unknown    boolean NOT NULL,
    needs_otp          boolean NOT NULL,
    late               boolean NOT NULL,
    failure            json,
    receipt_id         text,
    metadata           json NOT NULL,
    version            integer NOT NULL,
    created_at         timestamptz NOT NULL,
    completed_at       timestamptz,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, idempotency_key, kind),
    UNIQUE (tenant_id, provider_reference),
    CHECK ((receipt_id IS NOT NULL) = (status IN ('completed', 'reversed'))),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections,
    FOREIGN KEY (tenant_id, refund_of) REFERENCES receipts,
    FOREIGN KEY (tenant_id, receipt_id) REFERENCES receipts
);
CREATE UNIQUE INDEX payouts_by_reference ON payouts (tenant_id, reference, kind) WHERE reference IS NOT NULL;
CREATE UNIQUE INDEX payouts_by_receipt ON payouts (tenant_id, receipt_id) WHERE receipt_id IS NOT NULL;
CREATE INDEX payouts_by_provider_id ON payouts (tenant_id, provider_id) WHERE provider_id IS NOT NULL;
CREATE INDEX payouts_by_original ON payouts (tenant_id, refund_of) WHERE refund_of IS NOT NULL;
CREATE INDEX payouts_in_flight ON payouts (tenant_id, amount_minor)
    WHERE status = 'processing' OR failure ->> 'code' = 'not_paid';  -- a clerk can be wrong
CREATE INDEX payouts_by_day ON payouts (tenant_id, created_at) WHERE status <> 'failed';
CREATE TRIGGER move_right_only BEFORE UPDATE ON payouts FOR EACH ROW WHEN (OLD.status <> NEW.status)
    EXECUTE FUNCTION move_right_only('pending', 'processing', 'failed', 'completed', 'reversed');

ALTER TABLE receipts
    ADD payout_id      text,
    ADD reversed_minor bigint NOT NULL DEFAULT 0,  -- unbounded: no constraint may refuse money that really moved
    ADD reverses_key   text,                       -- names the original, which we may not have heard of yet
    ADD reverses_id    text;
CREATE INDEX receipts_by_reversed_key ON receipts (tenant_id, reverses_key) WHERE reverses_key IS NOT NULL;
CREATE INDEX receipts_by_original ON receipts (tenant_id, reverses_id) WHERE reverses_id IS NOT NULL;

ALTER TABLE reviews ADD payout_id text;
CREATE INDEX reviews_by_payout ON reviews (tenant_id, payout_id) WHERE payout_id IS NOT NULL;

-- It binds only what we start, so it is a trigger on starting and not a check on the receipt.
CREATE FUNCTION refund_within_receipt() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    room bigint;
BEGIN
    SELECT amount_minor - reversed_minor INTO room FROM receipts
    WHERE tenant_id = NEW.tenant_id AND id = NEW.refund_of FOR NO KEY UPDATE;
    IF room < (SELECT sum(amount_minor) FROM payouts
               WHERE tenant_id = NEW.tenant_id AND refund_of = NEW.refund_of AND status IN ('pending', 'processing')) THEN
        RAISE EXCEPTION 'refunds of % would exceed its amount', NEW.refund_of;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER refund_within_receipt AFTER INSERT ON payouts FOR EACH ROW WHEN (NEW.refund_of IS NOT NULL)
    EXECUTE FUNCTION refund_within_receipt();

CREATE TABLE payout_limits (
    tenant_id        text NOT NULL REFERENCES tenants,
    currency         text NOT NULL,
    per_payout_minor bigint,
    daily_minor      bigint,
    PRIMARY KEY (tenant_id, currency)
);

-- What is known of the password of a connection's operator. No row: nothing yet.
CREATE TABLE operators (
    tenant_id     text NOT NULL,
    connection_id text NOT NULL,
    refused       json,
    proven_until  timestamptz,
    unanswered    integer NOT NULL DEFAULT 0,
    next_try_at   timestamptz,
    PRIMARY KEY (tenant_id, connection_id),
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);
