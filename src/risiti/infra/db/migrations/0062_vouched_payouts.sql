-- Connections whose payouts nothing lists, and of which the operator has said that none from the time that the last
-- restore lost will be asked for again under a new key.
ALTER TABLE tenants ADD vouched_payouts text[] NOT NULL DEFAULT '{}';
