"""Removing notifications, with every row that hangs on them."""

from collections.abc import Sequence

from beacon.store.database import Transaction, id_array

DELIVERIES_OF_SEQS = """
unnest(%(seqs)s::bigint[]) AS seq JOIN beacon.notification_status AS s ON s.id BETWEEN seq * 1000 AND seq * 1000 + 999
"""

# Cancellations go first, as whoever marks them locks them before their deliveries. Rows in the queue hold
# only an id, and go when they fall due.
_ERASE = (
    """
    WITH erased AS (DELETE FROM beacon.notification WHERE seq = ANY(%(seqs)s::bigint[]) RETURNING id),
    paged AS (DELETE FROM beacon.broadcast WHERE id = ANY(ARRAY(SELECT id FROM erased)))
    DELETE FROM beacon.cancellation WHERE id = ANY(ARRAY(SELECT id FROM erased))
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
)


def erase(transaction: Transaction, seqs: Sequence[int]) -> None:
    for statement in _ERASE if seqs else ():
        transaction.run(statement, seqs=id_array(seqs))
