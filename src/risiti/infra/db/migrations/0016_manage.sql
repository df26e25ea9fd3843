-- The permission to change the set-up, and a rotation that survives a lost reply.

ALTER TABLE api_keys
    ADD manage       boolean NOT NULL DEFAULT false,
    ADD unclaimed_by text;  -- the key that rotated itself into this one, until this one is first used

-- A tenant's first key keeps the permission, and so does whatever it was rotated into. A rotation is one key's
-- creation and another's revocation at the same moment.
WITH RECURSIVE first_keys (tenant_id, id) AS (
    SELECT tenant_id, min(id) FROM api_keys GROUP BY tenant_id
    UNION
    SELECT successor.tenant_id, successor.id
    FROM first_keys
    JOIN audit ON (audit.tenant_id, subject_id, after) = (first_keys.tenant_id, first_keys.id, 'revoked')
    JOIN api_keys AS successor ON (successor.tenant_id, successor.created_at) = (audit.tenant_id, audit.created_at)
)
UPDATE api_keys SET manage = true WHERE payouts OR (tenant_id, id) IN (TABLE first_keys);

-- Owners who get alerts are also told of a change to where money goes.
UPDATE listeners SET types = types || '{connection.changed, pay_page.changed}' WHERE kind = 'alert.raise';
