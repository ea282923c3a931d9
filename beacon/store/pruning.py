"""Finding what has outlived its retention, and the place that pruning has reached."""

from collections.abc import Sequence
from typing import NamedTuple

from beacon.store.database import Transaction, id_array
from beacon.store.erasing import DELIVERIES_OF_SEQS

_CUTOFF = "now() - make_interval(secs => %(retention)s)"
_LIVE = f"(s.status IN ('CREATED', 'QUEUED') OR s.updated_at >= {_CUTOFF})"
_OF = "beacon.notification_status AS s WHERE s.id BETWEEN {0}.seq * 1000 AND {0}.seq * 1000 + 999"
_HELD_BY_BROADCAST = f"""({{0}}.broadcast IS NOT NULL AND EXISTS (
    SELECT FROM beacon.notification AS b, {_OF.format("b")} AND b.id = {{0}}.broadcast AND {_LIVE} OFFSET 0))"""

_PLACE_IF_DUE = "SELECT place, kept FROM beacon.pruning WHERE due_at <= now() FOR UPDATE SKIP LOCKED"
_MOVE_ON = "UPDATE beacon.pruning SET place = %(place)s, kept = %(kept)s"
_START_AGAIN = (
    "UPDATE beacon.pruning SET place = 0, kept = 0, due_at = now() + make_interval(secs => %(rest)s)"
)

# For each old notification, what goes with it; NULL if it stays. One without a status is being routed. A
# digest's members go with the digest. A broadcast goes after its members, whom its cancellation stops.
_NEXT_PAGE = f"""
SELECT n.seq, n.created_at < {_CUTOFF}, CASE
    WHEN n.created_at >= {_CUTOFF} OR n.digest IS NOT NULL THEN NULL
    WHEN (SELECT bool_or({_LIVE}) FROM {_OF.format("n")}) IS NOT FALSE OR {_HELD_BY_BROADCAST.format("n")} THEN NULL
    WHEN n.user_id IS NOT NULL THEN (
        SELECT coalesce(array_agg(m.seq), '{{}}') FROM beacon.notification AS m WHERE m.digest = n.id
        HAVING bool_or({_HELD_BY_BROADCAST.format("m")}) IS NOT TRUE)
    WHEN NOT EXISTS (SELECT FROM beacon.broadcast WHERE id = n.id OFFSET 0) THEN '{{}}'
    WHEN NOT EXISTS (SELECT FROM beacon.notification WHERE broadcast = n.id OFFSET 0) THEN '{{}}'
END
FROM beacon.notification AS n WHERE n.seq > %(place)s ORDER BY n.seq LIMIT %(limit)s
"""

# A replay or a receipt may have come since the page was read. After this lock, none can.
_LOCK_AND_FIND_LIVE = f"""
WITH locked AS MATERIALIZED (SELECT seq, {_LIVE} AS live FROM {DELIVERIES_OF_SEQS} ORDER BY s.id FOR UPDATE OF s)
SELECT seq FROM locked WHERE live
"""

_PRUNE_INBOX = f"""
DELETE FROM beacon.inbox WHERE delivery_id = ANY(ARRAY(
    SELECT delivery_id FROM beacon.inbox WHERE created_at < {_CUTOFF}
    ORDER BY created_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
"""

_PRUNE_UNUSED_CANCELLATIONS = f"""
DELETE FROM beacon.cancellation WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM beacon.cancellation AS c WHERE created_at < {_CUTOFF}
        AND NOT EXISTS (SELECT FROM beacon.notification WHERE id = c.id)
        AND NOT EXISTS (SELECT FROM beacon.outbox WHERE id = c.id)
    ORDER BY created_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
"""

# Nothing reopens DELIVERED, so no replay can want these contexts.
_ERASE_CONTEXTS_IF_ALL_DELIVERED = f"""
WITH taken AS (
    DELETE FROM beacon.confirmed WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM beacon.confirmed LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
    RETURNING seq
), arrived AS (
    SELECT n.seq, n.id FROM beacon.notification AS n WHERE n.seq = ANY(ARRAY(SELECT seq FROM taken))
        AND (SELECT bool_and(s.status = 'DELIVERED') FROM {_OF.format("n")})
), erased AS (
    UPDATE beacon.notification SET context = '' WHERE context <> '' AND seq = ANY(ARRAY(
        SELECT seq FROM arrived
        UNION ALL SELECT m.seq FROM arrived JOIN beacon.notification AS m ON m.digest = arrived.id))
)
SELECT count(*) FROM taken
"""


class Candidate(NamedTuple):
    seq: int
    old: bool
    members: list[int] | None
    """The notifications that go with it; None if it stays."""


def place_if_due(transaction: Transaction) -> tuple[int, int] | None:
    """The last seq that this pass saw, and how many it has kept. None if it rests, or another worker has it."""
    found: tuple[int, int] | None = transaction.row(_PLACE_IF_DUE)
    return found


def move_on(transaction: Transaction, place: int, kept: int) -> None:
    transaction.run(_MOVE_ON, place=place, kept=kept)


def start_again(transaction: Transaction, rest: float) -> None:
    transaction.run(_START_AGAIN, rest=rest)


def page(transaction: Transaction, place: int, retention: float, limit: int) -> list[Candidate]:
    rows = transaction.rows(_NEXT_PAGE, place=place, retention=retention, limit=limit)
    return [Candidate(*row) for row in rows]


def lock_and_find_live(transaction: Transaction, seqs: Sequence[int], retention: float) -> set[int]:
    return {seq for (seq,) in transaction.rows(_LOCK_AND_FIND_LIVE, seqs=id_array(seqs), retention=retention)}


def prune_inbox(transaction: Transaction, retention: float, limit: int) -> int:
    return transaction.run(_PRUNE_INBOX, retention=retention, limit=limit)


def prune_unused_cancellations(transaction: Transaction, retention: float, limit: int) -> int:
    return transaction.run(_PRUNE_UNUSED_CANCELLATIONS, retention=retention, limit=limit)


def erase_confirmed_contexts(transaction: Transaction, limit: int) -> int:
    """Returns how many confirmations it looked into."""
    return int(transaction.row(_ERASE_CONTEXTS_IF_ALL_DELIVERED, limit=limit)[0])
