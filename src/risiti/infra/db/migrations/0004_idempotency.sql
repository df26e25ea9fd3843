-- Requests sent under an Idempotency-Key, and their replies. The middleware runs this file in other apps' databases too.

CREATE TABLE IF NOT EXISTS risiti_idempotency_keys (
    slot        text COLLATE "C" PRIMARY KEY,  -- a hash of the caller (for Risiti, the tenant), method, path and key
    fingerprint text NOT NULL,                 -- beside the slot: in it, a changed retry would be a second charge
    token       text,                          -- new with each claim, and fences off a holder that lost its lease
    lease_until timestamptz NOT NULL,
    reply       bytea,
    expires_at  timestamptz NOT NULL,
    CHECK (token IS NULL OR reply IS NULL)
);
CREATE INDEX IF NOT EXISTS risiti_idempotency_keys_expiry ON risiti_idempotency_keys (expires_at);
