CREATE TABLE beacon.subscription (
    id text COLLATE "C" PRIMARY KEY,
    -- The transaction that wrote it, so that a worker can fetch only what has changed since its snapshot.
    written_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    -- Who asked for it: the names of files, and '' for Python and HTTP. It lasts while any of them wants it.
    sources text[] NOT NULL DEFAULT '{""}',
    -- beacon.watch.rules.subscription.Subscription as JSON; NULL once it is removed.
    definition text,
    -- Counts only while there is no definition.
    removed_at timestamptz
);
-- What has changed.
CREATE INDEX subscription_written ON beacon.subscription (written_by);
-- Those that could fire on an item: its own, and under '' those that name none.
CREATE INDEX subscription_item ON beacon.subscription (coalesce(definition::json ->> 'item', ''), id)
WHERE definition IS NOT NULL;
-- A user's, and a notifier's.
CREATE INDEX subscription_user ON beacon.subscription ((definition::json ->> 'user_id'), id)
WHERE definition::json ->> 'user_id' IS NOT NULL;
CREATE INDEX subscription_notifier ON beacon.subscription ((definition::json ->> 'notifier'), id)
WHERE definition::json ->> 'notifier' IS NOT NULL;
-- Tombstones that are old enough to drop.
CREATE INDEX subscription_removed ON beacon.subscription (removed_at) WHERE definition IS NULL;

-- One row, from which a worker learns that tombstones which it never saw may have been dropped.
CREATE TABLE beacon.subscription_pruning (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The latest transaction to drop any.
    pruned_by xid8,
    -- The highest written_by of all that were dropped.
    pruned_through xid8
);
INSERT INTO beacon.subscription_pruning DEFAULT VALUES;
