-- The facts behind the list of what needs attention.

-- How each outside part did when it was last used.
CREATE TABLE evidence (
    tenant_id     text NOT NULL REFERENCES tenants,
    subject_id    text NOT NULL,  -- a connection, an endpoint, a channel, a router or a RADIUS database
    topic         text NOT NULL CHECK (topic IN ('use', 'check')),
    worked_at     timestamptz,
    failing_since timestamptz,    -- null once it works again
    failures      integer NOT NULL DEFAULT 0,  -- in a row
    reason        text,
    PRIMARY KEY (tenant_id, subject_id, topic)
);

INSERT INTO evidence (tenant_id, subject_id, topic, worked_at)
SELECT tenant_id, subject_id, 'use', max(at) FROM (
    SELECT tenant_id, connection_id, created_at FROM notices WHERE topic IS NOT NULL AND connection_id IS NOT NULL
    UNION ALL
    SELECT tenant_id, lane, finished_at FROM jobs WHERE status = 'done' AND (
        kind = 'webhook.deliver' OR (kind = 'radius.session' AND history -> -1 ->> 'note' NOT LIKE 'Nothing sent%'))
    UNION ALL
    SELECT tenant_id, history -> -1 ->> 'channel', created_at FROM messages WHERE status = 'sent'
) AS used(tenant_id, subject_id, at) WHERE subject_id IS NOT NULL GROUP BY 1, 2;

-- The first and the last of a run of failures. They mean something only while there is a last_failure.
ALTER TABLE breakers ADD failing_since timestamptz, ADD failed_at timestamptz;
UPDATE breakers SET failing_since = now(), failed_at = now() WHERE last_failure IS NOT NULL;

-- Unlike `failures`, it outlasts a replay, so a job counts as failed until it has worked.
ALTER TABLE jobs ADD failing_since timestamptz;
UPDATE jobs SET failing_since = coalesce((history -> -1 ->> 'at')::timestamptz, created_at)
WHERE failures > 0 AND status <> 'done';
CREATE INDEX jobs_failed ON jobs (tenant_id, id) WHERE status = 'dead' OR (failing_since IS NOT NULL AND status <> 'done');

ALTER TABLE clock ADD worker_seen_at timestamptz;

CREATE INDEX reports_by_connection ON reports (tenant_id, connection_id, source, id) WHERE connection_id IS NOT NULL;
CREATE INDEX open_gaps ON reviews (tenant_id, id) WHERE kind = 'reconciliation_gap' AND status = 'open';
