-- What keeps money and access safe after a restore, and after the loss of the secret key.

-- The books know nothing of the time from `lost_since` to `lost_until`. Both now outlive the hold, since a request
-- from that time can be retried after the release.
ALTER TABLE tenants DROP CONSTRAINT tenants_check, ADD lost_until timestamptz;
UPDATE tenants SET lost_until = held_since;

-- The key came out of a backup, so it may have been revoked since. It has no permission until someone vouches for it.
ALTER TABLE api_keys ADD doubted boolean NOT NULL DEFAULT false;

-- An event's id can be derived from its fact, and then says nothing of its age. This sorts by creation, and is null
-- where the id does.
ALTER TABLE events ADD position text;

-- Hashes of the secrets in a connection's webhook URLs. They need no key, so the URLs outlive the loss of it.
ALTER TABLE connections ADD url_digests bytea[] NOT NULL DEFAULT '{}';

-- What `risiti secret-key reset` could not open, in case the key turns up. The owner's `sealed` is left empty.
CREATE TABLE lost_secrets (
    owner_id text NOT NULL,
    secret   bytea NOT NULL,
    lost_at  timestamptz NOT NULL,
    PRIMARY KEY (owner_id, lost_at)
);
