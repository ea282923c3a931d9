CREATE TABLE beacon.subscription (
    id text COLLATE "C" PRIMARY KEY,
    -- The transaction that wrote it, so that a worker can fetch only what has changed since its snapshot.
    written_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    -- Who asked for it: the names of files, and '' for Python and HTTP. It lasts while any of them wants it.
    sources text[] NOT NULL DEFAULT '{""}',
    -- beacon.watch.rules.subscription.Subscription as JSON; NULL once it is removed.
    definition text
);
-- What has changed.
CREATE INDEX subscription_written ON beacon.subscription (written_by);
