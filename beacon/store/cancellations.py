"""Marking what a cancellation stops while it waits. What is leased later is stopped by the lease itself."""

from beacon.store.database import Transaction

# A delivery that is in a batch may be on its way, so it is left to its worker and looked at again.
# A member is sure to be left out of a digest that has no deliveries yet.
_CANCEL_IF_WAITING = """
WITH due AS (
    SELECT ctid, id, created_at FROM beacon.cancellation WHERE due_at <= now()
    ORDER BY due_at LIMIT 1000 FOR UPDATE SKIP LOCKED
), open AS (
    SELECT due.ctid AS place, s.id, s.id IN (SELECT unnest(ids) FROM beacon.batch WHERE leased) AS leased
    FROM due JOIN beacon.notification AS n USING (id)
    JOIN beacon.notification_status AS s ON s.id BETWEEN n.seq * 1000 AND n.seq * 1000 + 999
    WHERE s.status IN ('CREATED', 'QUEUED')
), cancelled AS (
    UPDATE beacon.notification_status SET status = 'CANCELLED', reason = 'cancelled', due_at = NULL, updated_at = now()
    WHERE id = ANY(ARRAY(SELECT id FROM open WHERE NOT leased)) AND status IN ('CREATED', 'QUEUED')
), left_out AS (
    INSERT INTO beacon.notification_status (id, since, status, reason)
    SELECT n.seq * 1000, now(), 'CANCELLED', 'left out of its digest' FROM due JOIN beacon.notification AS n USING (id)
    WHERE n.digest IS NOT NULL AND NOT EXISTS (
        SELECT FROM beacon.notification AS d
        JOIN beacon.notification_status AS s ON s.id BETWEEN d.seq * 1000 + 1 AND d.seq * 1000 + 999
        WHERE d.id = n.digest)
    ORDER BY 1 ON CONFLICT (id) DO NOTHING
)
UPDATE beacon.cancellation
SET due_at = CASE WHEN ctid IN (SELECT place FROM open WHERE leased) OR created_at > now() - interval '5 s'
                  THEN now() + interval '1 s' END
WHERE ctid = ANY(ARRAY(SELECT ctid FROM due))
"""


def mark_waiting(transaction: Transaction) -> None:
    transaction.run(_CANCEL_IF_WAITING)
