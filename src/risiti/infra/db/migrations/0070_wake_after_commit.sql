-- A transaction that has run NOTIFY holds one lock, for the whole server, until its commit is on disk and on the
-- standby. So every commit that made a job waited for every other. Workers are now told after the commit.
DROP TRIGGER wake_workers ON jobs;
DROP FUNCTION wake_workers();
