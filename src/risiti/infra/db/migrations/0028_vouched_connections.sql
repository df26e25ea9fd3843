-- Connections that cannot be pulled, and that the operator has checked by hand since the last restore.
ALTER TABLE tenants ADD vouched_connections text[] NOT NULL DEFAULT '{}';
