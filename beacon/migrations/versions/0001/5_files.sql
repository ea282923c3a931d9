-- One row: which worker is seeing to the watched folder, and what has been seen in IN/.
CREATE TABLE beacon.folder_turn (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    holder text,
    held_until timestamptz NOT NULL DEFAULT '-infinity',
    -- A JSON object of file name to its state and the time, on the database's clock, at which it was first seen so.
    sightings text NOT NULL DEFAULT '{}'
);
INSERT INTO beacon.folder_turn DEFAULT VALUES;
