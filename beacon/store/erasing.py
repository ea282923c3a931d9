"""Removing notifications, with every row that hangs on them, and whatever else is kept about a user."""

from collections.abc import Sequence

from beacon.store.database import Transaction, id_array

DELIVERIES_OF_SEQS = """
unnest(%(seqs)s::bigint[]) AS seq JOIN beacon.notification_status AS s ON s.id BETWEEN seq * 1000 AND seq * 1000 + 999
"""

# Cancellations go first, as whoever marks them locks them before their deliveries. Notifications go last, as
# they tell which broadcast a delivery counts for. Rows in the queue hold only an id, and go when they fall due.
_ERASE = (
    """
    DELETE FROM beacon.cancellation
    WHERE id = ANY(ARRAY(SELECT id FROM beacon.notification WHERE seq = ANY(%(seqs)s::bigint[])))
    """,
    f"""
    DELETE FROM beacon.notification_status
    WHERE id = ANY(ARRAY(SELECT s.id FROM {DELIVERIES_OF_SEQS} ORDER BY s.id FOR UPDATE OF s))
    """,
    """
    DELETE FROM beacon.delivery_event WHERE ctid = ANY(ARRAY(
        SELECT e.ctid FROM unnest(%(seqs)s::bigint[]) AS seq
        JOIN beacon.delivery_event AS e ON e.delivery_id BETWEEN seq * 1000 AND seq * 1000 + 999))
    """,
    """
    WITH erased AS (DELETE FROM beacon.notification WHERE seq = ANY(%(seqs)s::bigint[]) RETURNING id, broadcast),
    paged AS (DELETE FROM beacon.broadcast WHERE id = ANY(ARRAY(SELECT id FROM erased)))
    INSERT INTO beacon.broadcast_count (broadcast, status, count)
    SELECT broadcast, 'CREATED', -count(*) FROM erased WHERE broadcast IS NOT NULL GROUP BY 1
    """,
)

# The relay's move of a row is waited for, so the next statement finds it among the notifications.
_DROP_FROM_OUTBOX = """
WITH dropped AS (DELETE FROM beacon.outbox WHERE user_id = %(user_id)s RETURNING id),
uncancelled AS (
    DELETE FROM beacon.cancellation AS c WHERE id = ANY(ARRAY(SELECT id FROM dropped))
        AND NOT EXISTS (SELECT FROM beacon.notification WHERE id = c.id))
SELECT count(*) FROM dropped
"""
# With no due time: it stops whatever is leased from now on, and nothing needs marking.
_STOP = """
INSERT INTO beacon.cancellation (id, due_at)
SELECT id, NULL FROM beacon.notification AS n
WHERE user_id = %(user_id)s AND NOT EXISTS (SELECT FROM beacon.cancellation WHERE id = n.id)
"""
_NEXT_PAGE = """
SELECT seq, type FROM beacon.notification WHERE user_id = %(user_id)s AND seq > %(after)s ORDER BY seq LIMIT %(limit)s
"""
# A worker that holds one of these will yet write its deliveries, digest or inbox entry.
_LOCK_BATCHES = """
SELECT leased AND deadline > now() FROM beacon.batch
WHERE EXISTS (SELECT FROM unnest(ids) AS id WHERE id / 1000 = ANY(%(seqs)s::bigint[])) ORDER BY id FOR UPDATE
"""
_DROP_INBOX = "DELETE FROM beacon.inbox WHERE user_id = %(user_id)s"
_REMOVE_SUBSCRIPTIONS = """
UPDATE beacon.subscription SET definition = NULL, sources = '{}', written_by = pg_current_xact_id(), removed_at = now()
WHERE definition::json ->> 'user_id' = %(user_id)s
"""


def erase(transaction: Transaction, seqs: Sequence[int]) -> None:
    for statement in _ERASE if seqs else ():
        transaction.run(statement, seqs=id_array(seqs))


def stop(transaction: Transaction, user_id: str) -> int:
    """Cancel the user's notifications, and drop those still in the outbox. Returns how many were dropped."""
    (dropped,) = transaction.row(_DROP_FROM_OUTBOX, user_id=user_id)
    transaction.run(_STOP, user_id=user_id)
    return int(dropped)


def page_of_user(transaction: Transaction, user_id: str, after: int, limit: int) -> dict[int, str]:
    """The types of their notifications, by seq."""
    return dict(transaction.rows(_NEXT_PAGE, user_id=user_id, after=after, limit=limit))


def lock_if_no_worker_holds(transaction: Transaction, seqs: Sequence[int]) -> bool:
    """If so, none can lease these notifications until the transaction ends."""
    return not any(held for (held,) in transaction.rows(_LOCK_BATCHES, seqs=id_array(seqs)))


def drop_inbox(transaction: Transaction, user_id: str) -> int:
    return transaction.run(_DROP_INBOX, user_id=user_id)


def remove_subscriptions(transaction: Transaction, user_id: str) -> int:
    return transaction.run(_REMOVE_SUBSCRIPTIONS, user_id=user_id)
