-- A payout can draw on a customer's credit, and can be cancelled while it waits for its one-time password.

ALTER TABLE payouts
    ADD customer_id text CHECK (customer_id IS NULL OR kind = 'payout'),
    ADD otps_given  integer NOT NULL DEFAULT 0,  -- passwords that may have left, less those that were refused
    ADD last_otp_at timestamptz,
    ADD FOREIGN KEY (tenant_id, customer_id) REFERENCES customers;
CREATE INDEX payouts_by_customer ON payouts (tenant_id, customer_id, id) WHERE customer_id IS NOT NULL;

-- It binds only what we start. A payout that is paid late takes the credit even if that leaves a debt.
CREATE FUNCTION payout_within_credit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM customers WHERE tenant_id = NEW.tenant_id AND id = NEW.customer_id FOR NO KEY UPDATE;
    IF EXISTS (SELECT FROM credit_of(NEW.tenant_id, NEW.customer_id) WHERE currency = NEW.currency AND balance_minor < 0)
    THEN
        RAISE EXCEPTION 'payout % would overdraw the credit of %', NEW.id, NEW.customer_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER payout_within_credit AFTER INSERT ON payouts FOR EACH ROW WHEN (NEW.customer_id IS NOT NULL)
    EXECUTE FUNCTION payout_within_credit();

-- Subscriptions now look at a customer's credit when a payout from it is paid.
UPDATE listeners SET types = array_append(types, 'payout.completed')
WHERE kind = 'subscription.settle' AND 'payout.completed' <> ALL (types);
