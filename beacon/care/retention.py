"""Pruning what has been over for longer than `retention`, and erasing contexts that have arrived.

A pass walks the notifications from the oldest to the first that is too young, a page to a transaction. Its
place is stored, so what must be kept is stepped over and any worker can go on.
"""

import time
from collections.abc import Callable
from functools import partial

from beacon.settings import Settings
from beacon.store.database import Database, Transaction, id_array
from beacon.store.erasing import DELIVERIES_OF_SEQS, erase

PAGE = 2000
_BUDGET = 1.0
"""Seconds of work in one round of upkeep."""
_REST = 10.0
_KEPT_PER_SECOND = 1000
"""A pass that stepped over many rows rests for longer, so they cost a small share of the time."""
_LONGEST_REST = 3600.0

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
    WHEN NOT EXISTS (SELECT FROM beacon.notification WHERE broadcast = n.id OFFSET 0)
     AND NOT EXISTS (SELECT FROM beacon.outbox WHERE broadcast = n.id OFFSET 0) THEN '{{}}'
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


def prune(database: Database, settings: Settings) -> None:
    """Take turns at each job, a page at a time, until none has more or the time is up."""
    until = time.monotonic() + _BUDGET
    jobs: list[Callable[[Transaction], bool]] = [partial(_prune_page, settings=settings), _erase_contexts]
    while jobs and time.monotonic() < until:
        job = jobs.pop(0)
        with database.transaction() as transaction:
            if job(transaction):
                jobs.append(job)


def _erase_contexts(transaction: Transaction) -> bool:
    return bool(transaction.row(_ERASE_CONTEXTS_IF_ALL_DELIVERED, limit=PAGE)[0] == PAGE)


def _prune_page(transaction: Transaction, settings: Settings) -> bool:
    """Returns whether the pass has further to go."""
    if not (due := transaction.row(_PLACE_IF_DUE)):
        return False
    place, kept = due
    retention = settings.retention
    page = transaction.rows(_NEXT_PAGE, place=place, retention=retention, limit=PAGE)
    more = len(page) == PAGE and page[-1][1]
    over: dict[int, list[int]] = {}
    size = 0
    for seq, old, members in page:
        if size >= PAGE:
            more = True
            break
        if old:
            place = seq
        if members is None:
            kept += old
        else:
            over[seq] = [seq, *members]
            size += len(over[seq])
    if over:
        for (seq,) in transaction.rows(_LOCK_AND_FIND_LIVE, seqs=id_array(list(over)), retention=retention):
            over.pop(seq, None)
        erase(transaction, [seq for seqs in over.values() for seq in seqs])
    more |= transaction.run(_PRUNE_INBOX, retention=settings.inbox_retention, limit=PAGE) == PAGE
    more = more or transaction.run(_PRUNE_UNUSED_CANCELLATIONS, retention=retention, limit=PAGE) == PAGE
    if more:
        transaction.run(_MOVE_ON, place=place, kept=kept)
    else:
        transaction.run(_START_AGAIN, rest=min(_REST + kept / _KEPT_PER_SECOND, _LONGEST_REST))
    return bool(more)
