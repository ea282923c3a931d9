-- Each provider's breaker and rate limit, as beacon.gate.State. Losing it in a crash only resets them.
CREATE UNLOGGED TABLE beacon.provider_state (
    name text PRIMARY KEY,
    state text NOT NULL
) WITH (fillfactor = 20);

-- The address is a keyed hash of its channel and its normalised spelling.
CREATE TABLE beacon.suppression (
    address bytea NOT NULL,
    cause text NOT NULL,
    channel text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (address, cause)
);

-- Webhooks that must not be applied twice.
CREATE TABLE beacon.receipt_token (
    token text PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now()
);
-- Pruning.
CREATE INDEX receipt_token_age ON beacon.receipt_token (created_at);

-- Receipts that name only the provider's id, and came before the sender had recorded that id.
CREATE TABLE beacon.early_receipt (
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now(),
    provider text NOT NULL,
    message_id text NOT NULL,
    status text NOT NULL,
    reason text
);
-- Those to try again.
CREATE INDEX early_receipt_due ON beacon.early_receipt (due_at);
