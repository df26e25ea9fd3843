ALTER TABLE payments ADD network text;  -- the wallet's, if the request named it

-- A refund has a destination if it goes as a payout.
ALTER TABLE payouts
    DROP CONSTRAINT payouts_check,
    ADD CONSTRAINT payout_has_destination CHECK (destination IS NOT NULL OR kind = 'refund');
