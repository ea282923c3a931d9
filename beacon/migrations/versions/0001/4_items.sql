-- Half of each page is left free, so that a file which changes every item adds nothing to the index.
CREATE TABLE beacon.item (
    id text COLLATE "C" PRIMARY KEY,
    -- A JSON object of name (as first typed) to value, ready to serve.
    attributes text NOT NULL
) WITH (fillfactor = 50);

-- One row. Whoever writes items or progress replaces the version, and only if it is still the one they read.
CREATE TABLE beacon.item_version (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version text NOT NULL
);
INSERT INTO beacon.item_version (version) VALUES ('');

-- beacon.watch.store.progress.Progress, for each file of which anything has been applied.
CREATE TABLE beacon.file_progress (
    file_id text COLLATE "C" PRIMARY KEY,
    progress text NOT NULL,
    -- The row outlives its file, so that an applier which wakes from a freeze doesn't start the file again.
    forgotten_at timestamptz
);
-- What is old enough to drop.
CREATE INDEX file_progress_forgotten ON beacon.file_progress (forgotten_at) WHERE forgotten_at IS NOT NULL;

CREATE TABLE beacon.file_problem (
    file_id text COLLATE "C",
    position bigint GENERATED ALWAYS AS IDENTITY,
    -- A JSON list of beacon.watch.rules.rows.Problem: those found in one transaction.
    problems text NOT NULL,
    PRIMARY KEY (file_id, position)
);
