-- Dedup marks, when they aren't kept in Redis. A lease's rows last only as long as its batch.
CREATE TABLE beacon.marked_lease (
    lease text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    opened boolean NOT NULL DEFAULT true,
    fenced boolean NOT NULL DEFAULT false
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
-- Pruning.
CREATE INDEX marked_lease_age ON beacon.marked_lease (created_at);

-- One row for each call of `claim` or `record`, as a JSON object by key, so that no row is rewritten.
CREATE TABLE beacon.mark (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    lease text COLLATE "C" NOT NULL,
    claimed jsonb,
    outcomes text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = off);
-- A lease's marks.
CREATE INDEX mark_lease ON beacon.mark (lease);
ALTER TABLE beacon.mark ALTER claimed SET STORAGE EXTERNAL, ALTER outcomes SET STORAGE EXTERNAL;

-- The lock makes a claim and a fence take turns, and the next statement sees whichever went first.
CREATE FUNCTION beacon.claim(held text, keys jsonb) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM beacon.marked_lease WHERE lease = held AND NOT fenced FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO beacon.mark (lease, claimed) SELECT held, keys WHERE NOT EXISTS (
        SELECT FROM beacon.mark WHERE lease = held AND claimed ?| ARRAY(SELECT jsonb_object_keys(keys)));
    RETURN FOUND;
END
$$;

CREATE FUNCTION beacon.record(held text, answers text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO beacon.mark (lease, outcomes) SELECT lease, answers FROM beacon.marked_lease WHERE lease = held;
END
$$;

CREATE FUNCTION beacon.forget_marks(held text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM beacon.marked_lease WHERE lease = held;
    DELETE FROM beacon.mark WHERE lease = held;
END
$$;
