-- Correcting a receipt's amount, reversing it by hand, and paying an order from credit.

-- No provider has confirmed what a clerk said: the amount of money in, or which payment a reversal undoes.
ALTER TABLE receipts ADD on_clerks_word boolean NOT NULL DEFAULT false;
UPDATE receipts SET on_clerks_word = true
WHERE route = 'staff' AND leg = 'in'
  AND NOT EXISTS (SELECT FROM notices WHERE (notices.tenant_id, receipt_id) = (receipts.tenant_id, receipts.id)
      AND notices.route <> 'staff' AND outcome <> 'differs')
  AND (tenant_id, id) NOT IN (
      SELECT tenant_id, merged_into FROM receipts WHERE merged_into IS NOT NULL AND route <> 'staff');

-- A clerk's reversal and a provider's report of the same money find each other through these.
CREATE INDEX receipts_reversed_by_clerk ON receipts (tenant_id, amount_minor, occurred_until, occurred_at)
    WHERE on_clerks_word AND leg = 'reversal';
CREATE INDEX receipts_unexplained ON receipts (tenant_id, amount_minor, occurred_until, occurred_at)
    WHERE direction = 'out' AND leg <> 'fee' AND payout_id IS NULL AND reverses_id IS NULL;

ALTER TABLE reviews
    ADD other_amount_minor bigint,  -- the amount that a person may choose in place of the receipt's
    ADD debit_key          text;    -- of money that went out, when its report does not say why
UPDATE reviews SET other_amount_minor = substr(key, 8)::bigint FROM receipts
WHERE (receipts.tenant_id, receipts.id) = (reviews.tenant_id, receipt_id) AND kind = 'amount_differs' AND leg = 'in'
  AND substring(key FROM '^amount (\d+)$')::bigint > surcharge_minor
  AND summary LIKE '% says ' || receipts.currency || ' %';
UPDATE reviews SET debit_key = regexp_replace(subject, '^(out|reversal) ', '')
WHERE kind = 'concern' AND (subject LIKE 'debit:%' OR summary ~ '^[A-Z]{3} [\d,.]+ went out on ');

ALTER TABLE orders
    ADD from_credit_minor bigint NOT NULL DEFAULT 0,  -- the part of paid_minor that came from its customer's credit
    ADD times_reopened    integer NOT NULL DEFAULT 0;

-- Only a correction takes an order back a step, and it counts each time that it does.
DROP TRIGGER move_right_only ON orders;
CREATE TRIGGER move_right_only BEFORE UPDATE ON orders FOR EACH ROW
    WHEN (OLD.status <> NEW.status AND OLD.times_reopened = NEW.times_reopened)
    EXECUTE FUNCTION move_right_only('pending processing', 'cancelled paid', 'reversed');

-- An order that is open again can take one more payment.
ALTER TABLE payments ADD order_round integer NOT NULL DEFAULT 0;  -- its order's times_reopened when it completed
DROP INDEX one_completed_payment_per_order;
CREATE UNIQUE INDEX one_completed_payment_per_order ON payments (tenant_id, order_id, order_round)
    WHERE order_id IS NOT NULL AND status = 'completed';

-- A receipt names one order. These entries are how it pays any other.
CREATE INDEX entries_of_surplus ON entries (tenant_id, credit) WHERE memo = 'surplus';
