CREATE TABLE beacon.subscription (
    id text PRIMARY KEY,
    -- The transaction that wrote it, so that a worker can fetch only what has changed since its snapshot.
    written_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    -- beacon.watch.subscription.Subscription as JSON; NULL once it is removed.
    definition text
);
-- What has changed.
CREATE INDEX subscription_written ON beacon.subscription (written_by);
