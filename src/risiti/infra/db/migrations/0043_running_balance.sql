-- What the provider said that the account held after a payment. A jump from one to the next hints at a missed one.
ALTER TABLE receipts ADD balance_after_minor bigint;
