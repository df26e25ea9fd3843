-- A review of a part payment used to stay open after the rest of its order was paid.
INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, payload, run_at, created_at)
SELECT tenant_id, replace(orders.id, 'ord_', 'job_'), 'order.close_reviews', '', orders.id, '{}', now(), now()
FROM reviews JOIN receipts USING (tenant_id) JOIN orders USING (tenant_id)
WHERE reviews.kind = 'payment_held' AND reviews.status = 'open'
    AND receipts.id = reviews.receipt_id AND orders.id = receipts.order_id AND orders.status = 'paid'
GROUP BY tenant_id, orders.id;
