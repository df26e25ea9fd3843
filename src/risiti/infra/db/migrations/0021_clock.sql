-- What the nodes' clocks have shown, so that one that ran ahead and came back can be told from one that fell behind.

CREATE TABLE clock (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    latest    timestamptz NOT NULL,  -- the furthest time that any node has read
    landed_at timestamptz NOT NULL,  -- where the last leap forward ended; a long stop looks like one too
    earliest  timestamptz NOT NULL   -- it is at least this late: a leap counts only once it has stood for a day
);

-- So that a leap from before this upgrade is put right too.
INSERT INTO clock (latest, landed_at, earliest)
SELECT latest, latest, least(latest, now()) FROM greatest(
    (SELECT max(finished_at) FROM jobs), (SELECT max(pulled_until) FROM pull_cursors)) AS latest
WHERE latest IS NOT NULL;

UPDATE listeners SET types = types || 'subscription.corrected'::text WHERE kind = 'message.reminder';
