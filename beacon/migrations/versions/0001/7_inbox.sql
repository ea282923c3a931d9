CREATE TABLE beacon.inbox (
    delivery_id bigint PRIMARY KEY,
    -- The order of arrival, which for a scheduled notification isn't that of its delivery's id.
    id bigint GENERATED ALWAYS AS IDENTITY,
    created_at timestamptz NOT NULL DEFAULT now(),
    read_at timestamptz,
    user_id text NOT NULL,
    type text NOT NULL,
    content bytea NOT NULL
);
-- A user's pages.
CREATE INDEX inbox_user ON beacon.inbox (user_id, id);
-- A user's count of unread entries.
CREATE INDEX inbox_unread ON beacon.inbox (user_id, id) WHERE read_at IS NULL;
