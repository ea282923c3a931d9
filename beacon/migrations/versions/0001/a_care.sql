-- One row: how far this pass of pruning has got, how many old notifications it had to keep, and when to go on.
CREATE TABLE beacon.pruning (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    place bigint NOT NULL DEFAULT 0,
    kept bigint NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO beacon.pruning DEFAULT VALUES;
-- Pruning.
CREATE INDEX inbox_age ON beacon.inbox (created_at);
CREATE INDEX cancellation_age ON beacon.cancellation (created_at);

-- Notifications of which a delivery was just confirmed. A receipt pays for one bare insert; upkeep does the rest.
CREATE TABLE beacon.confirmed (seq bigint NOT NULL)
WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
CREATE FUNCTION beacon.note_confirmed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO beacon.confirmed VALUES (NEW.id / 1000);
    RETURN NULL;
END
$$;
CREATE TRIGGER note_confirmed AFTER UPDATE ON beacon.notification_status FOR EACH ROW
WHEN (NEW.status = 'DELIVERED' AND OLD.status <> 'DELIVERED') EXECUTE FUNCTION beacon.note_confirmed();

-- Whether a sender has used one of these keys; NULL if nothing has been sent. Its caller needs no right to payloads.
CREATE FUNCTION beacon.senders_use(key_ids bytea[]) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH sent AS NOT MATERIALIZED (SELECT envelope FROM beacon.outbox UNION ALL SELECT envelope FROM beacon.notification)
    SELECT EXISTS (SELECT FROM sent WHERE substring(envelope FOR 4) = ANY(key_ids)) WHERE EXISTS (SELECT FROM sent)
$$;
REVOKE EXECUTE ON FUNCTION beacon.senders_use FROM PUBLIC;
