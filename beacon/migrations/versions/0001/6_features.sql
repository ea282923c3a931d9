-- Written by the host's transaction, so nothing here is unique. `id` is the notification's.
CREATE TABLE beacon.cancellation (
    id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at timestamptz DEFAULT clock_timestamp()
);
-- Every lease asks.
CREATE INDEX cancellation_id ON beacon.cancellation (id);
-- Those whose waiting deliveries have yet to be marked.
CREATE INDEX cancellation_due ON beacon.cancellation (due_at) WHERE due_at IS NOT NULL;

-- How far a broadcast has got. `id` is that of the notification that stands for it.
CREATE TABLE beacon.broadcast (
    id uuid PRIMARY KEY,
    users bigint NOT NULL,
    last_user_id text,
    last_seq bigint NOT NULL DEFAULT 0  -- of its latest member
);
-- A notification past the highest belongs to no broadcast, so counting needn't look it up.
CREATE INDEX broadcast_reach ON beacon.broadcast (last_seq);
-- A broadcast's members.
CREATE INDEX notification_broadcast ON beacon.notification (broadcast, seq) WHERE broadcast IS NOT NULL;
-- Whether any of them is in a digest.
CREATE INDEX notification_gathered ON beacon.notification (broadcast) WHERE broadcast IS NOT NULL AND digest IS NOT NULL;
-- A digest's members.
CREATE INDEX notification_digest ON beacon.notification (digest) WHERE digest IS NOT NULL;

-- Changes to how many of a broadcast's deliveries have each status; CREATED counts its members that have none.
-- Writers only append, so none waits for another. Upkeep merges the rows.
CREATE TABLE beacon.broadcast_count (
    broadcast uuid NOT NULL,
    count bigint NOT NULL,
    merged boolean NOT NULL DEFAULT false,
    status text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
-- A broadcast's progress.
CREATE INDEX broadcast_count_broadcast ON beacon.broadcast_count (broadcast);
-- Merging.
CREATE INDEX broadcast_count_unmerged ON beacon.broadcast_count (broadcast) WHERE NOT merged;

-- Counts the rows `moved`, times its argument. A member that is past CREATED has one row in place 0 or 1.
-- A batch is often an unbroken run of notifications, which is quicker to read than to look up one by one.
CREATE FUNCTION beacon.count_for_broadcasts() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
    reach bigint := (SELECT max(last_seq) * 1000 + 999 FROM beacon.broadcast);
    sign integer := TG_ARGV[0];
BEGIN
    IF reach IS NOT NULL THEN
        INSERT INTO beacon.broadcast_count (broadcast, status, count)
        SELECT broadcast, change.status, sign * sum(change.count) FROM (
            SELECT status, mod(id, 1000) <= 1 AS first, array_agg(id / 1000) AS seqs,
                   min(id) / 1000 AS low, max(id) / 1000 AS high, (max(id) - min(id)) / 1000 < count(*) AS unbroken
            FROM moved WHERE id <= reach AND status <> 'CREATED' GROUP BY status, mod(id, 1000)
        ) AS alike, LATERAL (
            SELECT broadcast, count(*) FROM (
                SELECT broadcast FROM beacon.notification WHERE unbroken AND seq BETWEEN low AND high
                UNION ALL SELECT broadcast FROM beacon.notification WHERE NOT unbroken AND seq = ANY(seqs) OFFSET 0
            ) AS found
            WHERE broadcast IS NOT NULL GROUP BY broadcast
        ) AS members, LATERAL (
            SELECT alike.status, members.count UNION ALL SELECT 'CREATED', -members.count WHERE first
        ) AS change GROUP BY 1, 2;
    END IF;
    RETURN NULL;
END
$$;
REVOKE EXECUTE ON FUNCTION beacon.count_for_broadcasts FROM PUBLIC;
CREATE TRIGGER count_added AFTER INSERT ON beacon.notification_status REFERENCING NEW TABLE AS moved
FOR EACH STATEMENT EXECUTE FUNCTION beacon.count_for_broadcasts(1);
CREATE TRIGGER count_reached AFTER UPDATE ON beacon.notification_status REFERENCING NEW TABLE AS moved
FOR EACH STATEMENT EXECUTE FUNCTION beacon.count_for_broadcasts(1);
CREATE TRIGGER count_left AFTER UPDATE ON beacon.notification_status REFERENCING OLD TABLE AS moved
FOR EACH STATEMENT EXECUTE FUNCTION beacon.count_for_broadcasts('-1');
CREATE TRIGGER count_erased AFTER DELETE ON beacon.notification_status REFERENCING OLD TABLE AS moved
FOR EACH STATEMENT EXECUTE FUNCTION beacon.count_for_broadcasts('-1');

-- What routing remembers about one person and type: an open digest, or the times under a frequency cap.
CREATE TABLE beacon.tally (
    subject bytea PRIMARY KEY,
    keep_until timestamptz NOT NULL,
    state text NOT NULL
) WITH (fillfactor = 70);
-- Pruning.
CREATE INDEX tally_age ON beacon.tally (keep_until);

-- Makes waiting deliveries due now. A locked row is being woken or taken already.
CREATE FUNCTION beacon.wake(ids bigint[]) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE beacon.notification_queue SET due_at = now() WHERE ctid = ANY(ARRAY(
        SELECT q.ctid FROM beacon.notification_status AS s JOIN beacon.notification_queue AS q
            ON q.rank = ANY('{0, 1, 2}') AND q.stage = s.channel AND q.due_at = s.due_at AND q.delivery_id = s.id
        WHERE s.id = ANY(ids) AND s.status = 'QUEUED' AND s.attempts = 0 AND s.due_at > now()
        FOR UPDATE OF q SKIP LOCKED));
END
$$;

-- When a step of an escalation moves, whether by a settlement or a receipt, the next one looks again at once.
-- When it gets through, all the later ones do.
CREATE FUNCTION beacon.wake_next_step() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM beacon.wake(ARRAY(
        SELECT id FROM beacon.notification_status WHERE id BETWEEN NEW.id AND NEW.id / 1000 * 1000 + 999
            AND (step = NEW.step + 1 OR step > NEW.step AND NEW.status = 'DELIVERED')));
    RETURN NULL;
END
$$;
CREATE TRIGGER wake_next_step AFTER UPDATE ON beacon.notification_status FOR EACH ROW
WHEN (NEW.step IS NOT NULL AND (NEW.status <> OLD.status AND NEW.status <> 'SENT' OR NEW.since <> OLD.since))
EXECUTE FUNCTION beacon.wake_next_step();
