-- What an operator needs: key rotation, backups, suspension, and counts for metrics.

ALTER TABLE installation
    ADD other_checks  bytea[] NOT NULL DEFAULT '{}',  -- like key_check, for each further key that may have sealed a row
    ADD backed_up_at  timestamptz,
    ADD moved_at      timestamptz,  -- the books live elsewhere now, so nothing may run here
    ADD restored_from timestamptz;  -- the time of a backup that has been loaded, until its holds are in place

ALTER TABLE tenants
    ADD suspended           boolean NOT NULL DEFAULT false,
    ADD requests_per_minute integer CHECK (requests_per_minute > 0),
    ADD held_since          timestamptz,  -- a restore, after which nothing is sent until the operator says so
    ADD lost_since          timestamptz CHECK ((lost_since IS NULL) = (held_since IS NULL));  -- that backup's time

-- Every process adds its counts here, so any one of them can report for all.
CREATE TABLE request_counts (
    route          text NOT NULL,
    method         text NOT NULL,
    status         integer NOT NULL,
    within_seconds float8 NOT NULL,
    requests       bigint NOT NULL,
    seconds        float8 NOT NULL,
    PRIMARY KEY (route, method, status, within_seconds)
);
