-- concurrently
-- Where the bank's side of a settlement is sought. Each is dropped first, since an interrupted build leaves it invalid.

DROP INDEX CONCURRENTLY IF EXISTS receipts_unowned_at_bank;
CREATE INDEX CONCURRENTLY receipts_unowned_at_bank ON receipts (tenant_id, occurred_at)
    WHERE at_bank AND customer_id IS NULL AND order_id IS NULL AND payment_id IS NULL;
DROP INDEX CONCURRENTLY IF EXISTS notices_set_aside;
CREATE INDEX CONCURRENTLY notices_set_aside ON notices (tenant_id, created_at)
    WHERE route = 'file' AND reading IS NOT NULL;
