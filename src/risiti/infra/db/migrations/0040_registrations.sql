-- When the provider last accepted a connection's URLs, and a hash of the address and account that they were for.
ALTER TABLE connections ADD registered_at timestamptz, ADD registered_for text;

-- For search, where a login may be typed in any case.
CREATE INDEX subscriptions_by_lower_login ON subscriptions (tenant_id, lower(login)) WHERE login IS NOT NULL;
