-- The latest suppressions.
CREATE INDEX suppression_age ON beacon.suppression (created_at);

ALTER TABLE beacon.broadcast ADD started_at timestamptz NOT NULL DEFAULT now();
-- The latest broadcasts.
CREATE INDEX broadcast_age ON beacon.broadcast (started_at);
