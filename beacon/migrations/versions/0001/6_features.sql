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
    last_user_id text
);
-- A broadcast's progress and replay.
CREATE INDEX notification_broadcast ON beacon.notification (broadcast) WHERE broadcast IS NOT NULL;
-- A digest's members.
CREATE INDEX notification_digest ON beacon.notification (digest) WHERE digest IS NOT NULL;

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
