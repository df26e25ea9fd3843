-- Messages and bills follow a receipt that is voided, corrected or moved.

-- How much of its receipt a message says is the customer's.
ALTER TABLE messages
    ADD received_minor bigint,
    DROP CONSTRAINT messages_kind_check,
    ADD CHECK (kind IN ('receipt', 'receipt_update', 'reminder', 'expiry', 'update', 'alert'));

-- A receipt that was voided or moved before now is old news, so its message is left out.
UPDATE messages SET received_minor = amount_minor FROM receipts
WHERE kind = 'receipt' AND (receipts.tenant_id, receipts.id) = (messages.tenant_id, about_id)
  AND receipts.customer_id = messages.customer_id AND merged_into IS NULL;

UPDATE listeners SET types = array_append(types, 'receipt.voided') WHERE kind = 'message.receipt';
UPDATE listeners SET types = types || ARRAY['order.reopened', 'order.paid_again'] WHERE kind = 'bill.follow';

ALTER TABLE bills
    ADD order_round      integer NOT NULL DEFAULT 0,      -- how often its order had been reopened
    ADD is_renewal_order boolean NOT NULL DEFAULT false;  -- its order was in renewal_orders
