-- A priority is stored as its rank: 0 HIGH, 1 MEDIUM, 2 LOW.

-- Written by the host's transaction. Nothing here is unique, so no insert waits for another.
CREATE TABLE beacon.outbox (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    id uuid NOT NULL,
    priority smallint NOT NULL,
    duplicate boolean,
    key text NOT NULL,
    user_id text,
    type text NOT NULL,
    envelope bytea NOT NULL,
    context bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
-- The relay reads HIGH first, oldest first.
CREATE INDEX outbox_due ON beacon.outbox (priority, created_at);
-- `duplicate`, and the status of a notification that the relay hasn't reached.
CREATE INDEX outbox_id ON beacon.outbox (id);

-- One row for each key. The payloads live here, out of the hot tables.
CREATE TABLE beacon.notification (
    seq bigint PRIMARY KEY,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    id uuid NOT NULL UNIQUE,
    broadcast uuid,  -- the id of the broadcast that made it
    digest uuid,  -- the id of the digest that carries it
    priority smallint NOT NULL,
    key text NOT NULL,
    user_id text COLLATE "C",  -- it is indexed, and a locale makes each comparison several times dearer
    type text NOT NULL,
    envelope bytea NOT NULL,
    context bytea NOT NULL
);

-- One row for each delivery. Its id is its notification's seq times 1000, plus its place from 1 up.
-- Place 0, which has no channel, stands for a notification that waits for fan-out or ended without one.
CREATE TABLE beacon.notification_status (
    id bigint PRIMARY KEY,
    since timestamptz NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz,
    failed_at timestamptz,
    attempts integer NOT NULL DEFAULT 0,
    doubts smallint NOT NULL DEFAULT 0,
    crashes smallint NOT NULL DEFAULT 0,
    step smallint,  -- its place in an escalation
    matched_by_message_id boolean NOT NULL DEFAULT false,
    channel text,
    status text NOT NULL,
    provider text,
    message_id text,
    replayed_message_id text,
    reason text,
    destination bytea
);
-- Dead letters. It is not on `status`, so that other status changes need touch no index.
CREATE INDEX notification_status_dead ON beacon.notification_status (failed_at) WHERE failed_at IS NOT NULL;
-- Receipts from the providers that can't echo our id.
CREATE INDEX notification_status_message ON beacon.notification_status (message_id) WHERE matched_by_message_id;

-- An open delivery is either here or in one batch. A batch takes its rows out, so none is stamped.
CREATE TABLE beacon.notification_queue (
    delivery_id bigint NOT NULL,
    due_at timestamptz NOT NULL,
    rank smallint NOT NULL,
    stage text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
-- The head of each lane.
CREATE INDEX notification_queue_due ON beacon.notification_queue (rank, stage, due_at);

-- Work handed to the broker. Past its deadline, the relay takes it back.
CREATE TABLE beacon.batch (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    due_at timestamptz NOT NULL,
    deadline timestamptz NOT NULL,
    rank smallint NOT NULL,
    leased boolean NOT NULL DEFAULT false,
    retry boolean NOT NULL DEFAULT false,
    stage text NOT NULL,
    ids bigint[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
-- Those that hold slots, when an open transaction keeps the ended ones from being vacuumed.
CREATE INDEX batch_deadline ON beacon.batch (deadline);

-- Ciphertext doesn't compress, and a batch's ids are written once.
ALTER TABLE beacon.outbox ALTER context SET STORAGE EXTERNAL;
ALTER TABLE beacon.notification ALTER context SET STORAGE EXTERNAL;
ALTER TABLE beacon.batch ALTER ids SET STORAGE EXTERNAL;

-- The relay publishes nothing of this stage, from this rank down, until then.
CREATE TABLE beacon.pause (
    stage text NOT NULL,
    from_rank smallint NOT NULL,
    until timestamptz NOT NULL,
    PRIMARY KEY (stage, from_rank)
);

-- Each tick takes the next turn, and the relay of the turn before steps down.
CREATE SEQUENCE beacon.relay_turn;

CREATE TABLE beacon.worker (
    name text PRIMARY KEY,
    slots integer NOT NULL,
    seen_at timestamptz NOT NULL
);

-- The permanent secret behind hashes and signed links, wrapped by the rotating keys.
CREATE TABLE beacon.secret (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    wrapped bytea NOT NULL
);

-- What `send` inserts. Under SERIALIZABLE even looking for a twin could abort the host, so `duplicate` is then NULL.
-- The plan is cached, and must stay good after the tables have grown from empty. OFFSET 0 keeps each look-up
-- from becoming a hash of the whole table.
CREATE FUNCTION beacon.outbox_rows(requests json) RETURNS TABLE (
    id uuid, key text, user_id text, type text, priority smallint, envelope bytea, context bytea,
    expires_at timestamptz, duplicate boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT r.id, r.key, r.user_id, r.type, r.priority, decode(r.envelope, 'base64'), decode(r.context, 'base64'),
           to_timestamp(r.expires_at),
           r.repeated IS TRUE OR CASE WHEN current_setting('transaction_isolation') <> 'serializable' THEN
               EXISTS (SELECT FROM beacon.notification AS n WHERE n.id = r.id OFFSET 0)
               OR EXISTS (SELECT FROM beacon.outbox AS o WHERE o.id = r.id OFFSET 0) END
    FROM json_to_recordset(requests) AS r(
        id uuid, key text, user_id text, type text, priority smallint, envelope text, context text,
        expires_at float8, repeated boolean);
END
$$;

-- The relay's poll: the oldest due row of each lane. It is a function so that its plan is kept.
CREATE FUNCTION beacon.look(lanes json, OUT turn bigint, OUT at float8, OUT heads text)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT last_value, date_part('epoch', now()) INTO turn, at FROM beacon.relay_turn;
    SELECT json_agg(json_build_array(stage, rank, date_part('epoch', head))) INTO heads
    FROM json_to_recordset(lanes) AS lane(stage text, rank smallint, start float8),
    LATERAL (
        SELECT CASE WHEN lane.stage = 'outbox' THEN (
            SELECT created_at FROM beacon.outbox
            WHERE priority = lane.rank AND created_at >= to_timestamp(start) ORDER BY created_at LIMIT 1
        ) ELSE (
            SELECT due_at FROM beacon.notification_queue AS q
            WHERE q.rank = lane.rank AND q.stage = lane.stage AND due_at BETWEEN to_timestamp(start) AND now()
            ORDER BY due_at LIMIT 1
        ) END AS head OFFSET 0
    ) AS found
    WHERE head IS NOT NULL AND NOT EXISTS (
        SELECT FROM beacon.pause AS p WHERE p.stage = lane.stage AND p.from_rank <= lane.rank AND p.until > now());
END
$$;
