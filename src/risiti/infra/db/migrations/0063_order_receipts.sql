-- What each receipt has paid toward the order, by the receipt's id. With from_credit_minor, it adds up to paid_minor.
ALTER TABLE orders ADD receipts json NOT NULL DEFAULT '{}';

-- An entry that has a cause only reserves the money for a refund, or hands it to a subscription.
UPDATE orders SET receipts = paid.receipts FROM (
    SELECT tenant_id, account, json_object_agg(receipt_id, minor ORDER BY receipt_id) AS receipts FROM (
        SELECT tenant_id, account, receipt_id, sum(minor) AS minor
        FROM entries, LATERAL (VALUES (credit, amount_minor), (debit, -amount_minor)) AS line(account, minor)
        WHERE account LIKE 'order:%' AND receipt_id IS NOT NULL AND cause_id IS NULL
        GROUP BY 1, 2, 3 HAVING sum(minor) <> 0) AS parts
    GROUP BY 1, 2) AS paid
WHERE (orders.tenant_id, 'order:' || orders.id) = (paid.tenant_id, paid.account);
