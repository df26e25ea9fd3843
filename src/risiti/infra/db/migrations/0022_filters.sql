-- concurrently
-- Indexes for the filters of lists. Each is dropped first, since a build that was interrupted leaves an invalid one.

DROP INDEX CONCURRENTLY IF EXISTS payments_by_customer;
CREATE INDEX CONCURRENTLY payments_by_customer ON payments (tenant_id, customer_id, id)
    WHERE customer_id IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS orders_by_customer;
CREATE INDEX CONCURRENTLY orders_by_customer ON orders (tenant_id, customer_id, id)
    WHERE customer_id IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS reviews_by_customer;
CREATE INDEX CONCURRENTLY reviews_by_customer ON reviews (tenant_id, customer_id, id)
    WHERE customer_id IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS bills_by_order_id;
CREATE INDEX CONCURRENTLY bills_by_order_id ON bills (tenant_id, order_id);

-- For `since` and `until`, as receipts and entries have already. The condition keeps other queries off them.
DROP INDEX CONCURRENTLY IF EXISTS payments_by_time;
CREATE INDEX CONCURRENTLY payments_by_time ON payments (tenant_id, created_at, id) WHERE created_at IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS orders_by_time;
CREATE INDEX CONCURRENTLY orders_by_time ON orders (tenant_id, created_at, id) WHERE created_at IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS events_by_time;
CREATE INDEX CONCURRENTLY events_by_time ON events (tenant_id, created_at, id) WHERE created_at IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS messages_by_time;
CREATE INDEX CONCURRENTLY messages_by_time ON messages (tenant_id, created_at, id) WHERE created_at IS NOT NULL;

-- Each webhook writes to these logs. Their rows lie in order of time, so a block-range index finds a period, and
-- costs a write almost nothing.
DROP INDEX CONCURRENTLY IF EXISTS notices_by_time;
CREATE INDEX CONCURRENTLY notices_by_time ON notices USING brin (created_at) WITH (autosummarize = on);
DROP INDEX CONCURRENTLY IF EXISTS audit_by_time;
CREATE INDEX CONCURRENTLY audit_by_time ON audit USING brin (created_at) WITH (autosummarize = on);
DROP INDEX CONCURRENTLY IF EXISTS jobs_by_time;
CREATE INDEX CONCURRENTLY jobs_by_time ON jobs USING brin (created_at) WITH (autosummarize = on);
