-- A delivery's earlier states. One that is sent at the first attempt, with no receipt, has none.
CREATE TABLE beacon.delivery_event (
    delivery_id bigint NOT NULL,
    at timestamptz NOT NULL,
    attempts integer NOT NULL,
    status text NOT NULL,
    provider text,
    reason text
);
-- A timeline.
CREATE INDEX delivery_event_delivery ON beacon.delivery_event (delivery_id);

-- How many deliveries reached each status; RETRIED counts failed attempts that left theirs open. Writers only
-- append, so none waits for another. Upkeep merges the rows, and a sum over all of them never falls.
CREATE TABLE beacon.activity (
    at timestamptz NOT NULL DEFAULT now(),
    count bigint NOT NULL,
    merged boolean NOT NULL DEFAULT false,
    channel text NOT NULL,
    status text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
-- Charts, and merging the old.
CREATE INDEX activity_at ON beacon.activity (at);
-- Merging the new.
CREATE INDEX activity_unmerged ON beacon.activity (at) WHERE NOT merged;

CREATE TABLE beacon.relay_seen (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    at timestamptz NOT NULL,
    -- Whether its settings had a status-hook. Without one, no calls to it are queued.
    status_hook boolean NOT NULL,
    handover bytea  -- see beacon.pipeline.lookout
);

-- A user's notifications, for search and erasure.
CREATE INDEX notification_user ON beacon.notification (user_id, seq) WHERE user_id IS NOT NULL;

-- Whatever statement moves a status, these count it and queue the hooks that are owed, in its transaction.
CREATE FUNCTION beacon.statuses_added() RETURNS trigger LANGUAGE plpgsql SET jit = off SET enable_seqscan = on AS $$
BEGIN
    WITH ended AS (
        SELECT id, channel, status FROM new_rows WHERE status NOT IN ('CREATED', 'QUEUED')
    ), counted AS (
        INSERT INTO beacon.activity (channel, status, count)
        SELECT coalesce(channel, ''), status, count(*) FROM ended GROUP BY 1, 2
    )
    INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
    SELECT id, now(), 1, 'dlq' FROM ended WHERE status = 'FAILED'
    UNION ALL
    SELECT id, now(), 1, 'hook' FROM ended WHERE (SELECT status_hook FROM beacon.relay_seen);
    RETURN NULL;
END
$$;
CREATE TRIGGER statuses_added AFTER INSERT ON beacon.notification_status REFERENCING NEW TABLE AS new_rows
FOR EACH STATEMENT EXECUTE FUNCTION beacon.statuses_added();

-- The plan is made for the first statement's rows and kept, so it must suit a thousand as well as one.
CREATE FUNCTION beacon.statuses_changed() RETURNS trigger LANGUAGE plpgsql
SET jit = off SET enable_seqscan = on SET enable_hashjoin = on SET enable_nestloop = off AS $$
BEGIN
    WITH changed AS (
        SELECT n.id, n.channel, n.status, n.status <> o.status AND n.status NOT IN ('CREATED', 'QUEUED') AS ended,
               n.attempts > o.attempts AND n.status IN ('CREATED', 'QUEUED') AS retried,
               o.updated_at AS at, o.attempts, o.status AS was, o.provider, o.reason
        FROM new_rows AS n JOIN old_rows AS o USING (id)
        WHERE n.status <> o.status OR n.attempts <> o.attempts OR n.reason IS DISTINCT FROM o.reason
    ), remembered AS (
        INSERT INTO beacon.delivery_event (delivery_id, at, attempts, status, provider, reason)
        SELECT id, at, attempts, was, provider, reason FROM changed
        WHERE reason IS NOT NULL OR (was NOT IN ('CREATED', 'QUEUED') AND was <> status)
    ), counted AS (
        INSERT INTO beacon.activity (channel, status, count)
        SELECT coalesce(channel, ''), CASE WHEN ended THEN status ELSE 'RETRIED' END, count(*)
        FROM changed WHERE ended OR retried GROUP BY 1, 2
        UNION ALL  -- its receipt overtook the provider's answer
        SELECT coalesce(channel, ''), 'SENT', count(*) FROM changed
        WHERE was = 'QUEUED' AND status = 'DELIVERED' GROUP BY 1
    )
    INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
    SELECT id, now(), 1, 'dlq' FROM changed WHERE ended AND status = 'FAILED'
    UNION ALL
    SELECT id, now(), 1, 'hook' FROM changed WHERE ended AND (SELECT status_hook FROM beacon.relay_seen);
    RETURN NULL;
END
$$;
CREATE TRIGGER statuses_changed AFTER UPDATE ON beacon.notification_status
REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION beacon.statuses_changed();
