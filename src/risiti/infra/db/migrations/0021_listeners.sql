-- A transaction that publishes holds its tenant's listeners still until it commits, so no event slips past a new one.

-- A function, because its second statement sees what was committed while the first waited. One plain statement would not.
CREATE FUNCTION hold_listeners(tenant text, lock_id bigint) RETURNS SETOF listeners LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(lock_id);
    RETURN QUERY SELECT * FROM listeners WHERE tenant_id = tenant;
END $$;

-- New publishers queue behind this wait. So it soon gives way, and the caller tries again.
CREATE FUNCTION try_lock_listeners(lock_id bigint) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(lock_id);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- These jobs made up for the race. One that has yet to run leaves its work to the subscriptions' own timers.
WITH looks AS (DELETE FROM jobs WHERE kind = 'subscription.second_look' RETURNING *)
INSERT INTO jobs (tenant_id, id, kind, lane, subject_id, payload, run_at, created_at)
SELECT tenant_id, 'job_' || substr(subscriptions.id, length('sub_') + 1), 'subscription.wake', '', subscriptions.id, '{}',
       looks.created_at, looks.created_at
FROM looks JOIN subscriptions USING (tenant_id)
WHERE looks.status <> 'done' AND EXISTS (SELECT FROM credit_lines
    WHERE (credit_lines.tenant_id, credit_lines.customer_id) = (subscriptions.tenant_id, subscriptions.customer_id)
      AND receipt_id IS NOT NULL);
