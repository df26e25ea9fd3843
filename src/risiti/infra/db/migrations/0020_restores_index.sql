-- concurrently
DROP INDEX CONCURRENTLY IF EXISTS events_in_order;
CREATE INDEX CONCURRENTLY events_in_order ON events (tenant_id, coalesce(position, id));
