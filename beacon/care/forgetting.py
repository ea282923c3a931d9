"""Erasing one user."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beacon.request import identifier
from beacon.store.database import id_array
from beacon.store.erasing import erase

if TYPE_CHECKING:
    from beacon.client import Beacon

_PAGE = 2000
_POLL = 0.05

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
_NEXT_PAGE = (
    "SELECT seq, type FROM beacon.notification WHERE user_id = %(user_id)s ORDER BY seq LIMIT %(limit)s"
)
# A worker that holds one of these will yet write its deliveries, digest or inbox entry.
_LOCK_BATCHES = """
SELECT leased AND deadline > now() FROM beacon.batch
WHERE EXISTS (SELECT FROM unnest(ids) AS id WHERE id / 1000 = ANY(%(seqs)s::bigint[])) ORDER BY id FOR UPDATE
"""
_DROP_TALLIES = "DELETE FROM beacon.tally WHERE subject = %(subject)s"
_DROP_INBOX = "DELETE FROM beacon.inbox WHERE user_id = %(user_id)s"
_REMOVE_SUBSCRIPTIONS = """
UPDATE beacon.subscription SET definition = NULL, sources = '{}', written_by = pg_current_xact_id()
WHERE definition::json ->> 'user_id' = %(user_id)s
"""
_HAS_TALLIES = "SELECT 1 FROM beacon.tally LIMIT 1"


@dataclass(frozen=True, slots=True)
class Forgotten:
    """How many of each were erased."""

    notifications: int
    inbox_entries: int
    subscriptions: int


def forget(beacon: "Beacon", user_id: str) -> Forgotten:
    """Stop the user's notifications, wait for those in a worker's hands, then erase them. Safe to repeat."""
    user_id, database = identifier(user_id, "user_id"), beacon.database
    with database.transaction() as transaction:
        subscriptions = transaction.run(_REMOVE_SUBSCRIPTIONS, user_id=user_id)
    notifications = 0
    while True:
        with database.transaction() as transaction:
            notifications += transaction.row(_DROP_FROM_OUTBOX, user_id=user_id)[0]
            transaction.run(_STOP, user_id=user_id)
            page = dict(transaction.rows(_NEXT_PAGE, user_id=user_id, limit=_PAGE))
        if not page:
            break
        with database.transaction() as transaction:
            in_hand = any(held for (held,) in transaction.rows(_LOCK_BATCHES, seqs=id_array(list(page))))
            if not in_hand:
                _drop_tallies(beacon, user_id, set(page.values()))
                erase(transaction, list(page))
                notifications += len(page)
        if in_hand:
            time.sleep(_POLL)
    _drop_tallies(beacon, user_id, set(beacon.settings.types))  # a cap may outlast its notifications
    with database.transaction() as transaction:
        return Forgotten(notifications, transaction.run(_DROP_INBOX, user_id=user_id), subscriptions)


def _drop_tallies(beacon: "Beacon", user_id: str, types: set[str]) -> None:
    with beacon.database.transaction() as transaction:
        if transaction.row(_HAS_TALLIES):
            for subject in sorted(beacon.signer.tally_hash(type, f"user:{user_id}") for type in types):
                transaction.run(_DROP_TALLIES, subject=subject)
