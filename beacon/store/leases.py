"""Leasing a batch, and settling it. Whoever deletes the batch's row settles it; a stale holder can't."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from beacon.enums import Channel, Status
from beacon.lanes import ALONE, BATCH_BYTES, HOOKS, ROUTING, Batch, Lane
from beacon.settlement import Delivery, Settlement
from beacon.store.database import Transaction, as_json, id_array

# A retry was not counted against the slots when it was planned, so it gives way to a busy lane:
# it is left overdue, and the relay queues its rows again.
_LEASE_IF_FREE = """
UPDATE beacon.batch AS b
SET (leased, deadline) = (
    SELECT NOT busy, now() + make_interval(secs => CASE WHEN busy THEN 0 ELSE %(seconds)s END)
    FROM (SELECT b.retry AND EXISTS (
        SELECT FROM beacon.batch WHERE leased AND stage = b.stage AND rank = b.rank) AS busy) AS lane)
WHERE id = %(batch)s AND NOT leased
RETURNING leased, stage, rank, ids, date_part('epoch', now())
"""

_LEASED = "SELECT leased, stage, rank, ids, date_part('epoch', now()) FROM beacon.batch WHERE id = %(batch)s"

_STOPS = """
date_part('epoch', n.expires_at), EXISTS (SELECT FROM beacon.cancellation WHERE id = n.id)
    OR (n.broadcast IS NOT NULL AND EXISTS (SELECT FROM beacon.cancellation WHERE id = n.broadcast))
"""

# Contexts past the batch's share of memory come back NULL, and wait for another turn.
_OPEN_DELIVERIES = f"""
SELECT s.id, n.key, n.user_id, n.type, n.priority, s.reason IS NOT NULL AND s.attempts = 0,
       s.attempts, s.doubts, s.crashes, date_part('epoch', s.since), s.destination,
       CASE WHEN sum(octet_length(n.context)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(n.context) < {BATCH_BYTES}
            THEN n.context END,
       {_STOPS}, s.step
FROM beacon.notification_status AS s JOIN beacon.notification AS n ON n.seq = s.id / 1000
WHERE s.id = ANY(%(ids)s::bigint[]) AND s.status = 'QUEUED'
"""

_OPEN_NOTIFICATIONS = f"""
SELECT n.seq * 1000, n.key, n.user_id, n.type, n.priority, s.id IS NOT NULL, coalesce(s.attempts, 0), 0,
       coalesce(s.crashes, 0), date_part('epoch', coalesce(s.since, now())), n.envelope, ''::bytea, {_STOPS}
FROM beacon.notification AS n LEFT JOIN beacon.notification_status AS s ON s.id = n.seq * 1000
WHERE n.seq = ANY(%(seqs)s::bigint[]) AND coalesce(s.status, 'CREATED') = 'CREATED'
"""

# The lock waits for a change that is under way, whose trigger may have found no queue row to wake.
_STEPS = """
SELECT s.id, s.step, s.status, s.reason, date_part('epoch', s.since)
FROM unnest(%(seqs)s::bigint[]) AS seq
JOIN beacon.notification_status AS s ON s.id BETWEEN seq * 1000 AND seq * 1000 + 999 WHERE s.step IS NOT NULL
ORDER BY s.id FOR SHARE OF s
"""

_WAKE = "SELECT beacon.wake(%(ids)s::bigint[])"

_RELEASE_IF_HELD = "DELETE FROM beacon.batch WHERE id = %(batch)s"

_ADD_PLACEHOLDERS = """
INSERT INTO beacon.notification_status (id, since, status)
SELECT unnest(%(ids)s::bigint[]), now(), 'CREATED' ON CONFLICT (id) DO NOTHING
"""

_DROP_PLACEHOLDERS = "DELETE FROM beacon.notification_status WHERE id = ANY(%(ids)s::bigint[])"

_ADD_DELIVERIES = """
WITH new AS (
    SELECT * FROM json_to_recordset(%(rows)s::json) AS new(
        id bigint, channel text, rank smallint, destination text, status text, due_at float8, reason text,
        step smallint)
), recorded AS (
    INSERT INTO beacon.notification_status (id, step, channel, status, reason, destination, since, due_at, failed_at)
    SELECT id, step, channel, coalesce(status, 'QUEUED'), reason, decode(destination, 'base64'),
           coalesce(to_timestamp(due_at), now()),
           CASE WHEN status IS NULL THEN coalesce(to_timestamp(due_at), now()) END,
           CASE WHEN status = 'FAILED' THEN now() END
    FROM new
)
INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
SELECT id, coalesce(to_timestamp(due_at), now()), rank, channel FROM new WHERE status IS NULL
"""

# A receipt may have moved the status on already; then only the record of the attempt is added.
# A cancellation that crossed the lease was too late.
_OPEN = "(s.status IN ('CREATED', 'QUEUED') OR (s.status = 'CANCELLED' AND r.status = 'SENT'))"
_SETTLE_FORWARD_ONLY = f"""
WITH settled AS (
    UPDATE beacon.notification_status AS s
    SET status = CASE WHEN {_OPEN} THEN coalesce(r.status, s.status) ELSE s.status END,
        reason = CASE WHEN NOT {_OPEN} THEN s.reason WHEN r.status IS NULL THEN coalesce(r.reason, s.reason)
                      ELSE r.reason END,
        due_at = CASE WHEN {_OPEN} THEN to_timestamp(r.due_at) END,
        failed_at = CASE WHEN {_OPEN} AND r.status = 'FAILED' THEN now() ELSE s.failed_at END,
        provider = coalesce(r.provider, s.provider),
        message_id = coalesce(r.message_id, s.message_id),
        matched_by_message_id = s.matched_by_message_id OR r.matched_by_message_id IS TRUE,
        attempts = s.attempts + coalesce(r.attempts, 0),
        doubts = s.doubts + coalesce(r.doubts, 0),
        crashes = s.crashes + coalesce(r.crashes, 0),
        since = coalesce(to_timestamp(r.since), s.since),
        destination = coalesce(decode(r.destination, 'base64'), s.destination),
        updated_at = now()
    FROM json_to_recordset(%(rows)s::json) AS r(
        id bigint, status text, reason text, provider text, message_id text, due_at float8, attempts integer,
        doubts smallint, crashes smallint, since float8, alone boolean, retry boolean, destination text,
        matched_by_message_id boolean)
    WHERE s.id = r.id
    RETURNING s.id, s.due_at, r.alone, r.retry
)
INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
SELECT id, due_at, CASE WHEN alone THEN {ALONE} ELSE %(rank)s END, %(stage)s
FROM settled WHERE due_at IS NOT NULL AND retry IS NULL
"""

_REQUEUE = """
INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
SELECT id, to_timestamp(due_at), %(rank)s, %(stage)s
FROM json_to_recordset(%(rows)s::json) AS r(id bigint, due_at float8)
"""


class Lease(NamedTuple):
    batch: Batch
    ids: list[int]
    now: float
    """The database's time when it was read."""


class Step(NamedTuple):
    """A delivery of an escalation."""

    id: int
    number: int
    status: str
    reason: str | None
    since: float


class NewDelivery(Struct, omit_defaults=True, gc=False):
    id: int
    channel: Channel
    rank: int
    destination: bytes
    status: Status | None = None
    """Set for one that ends at once."""
    due_at: float | None = None
    reason: str | None = None
    step: int | None = None


def lease_if_free(transaction: Transaction, batch_id: str, seconds: float) -> Lease | None:
    return _lease(batch_id, transaction.row(_LEASE_IF_FREE, batch=batch_id, seconds=seconds))


def current(transaction: Transaction, batch_id: str) -> Lease | None:
    """A lease that someone else took."""
    return _lease(batch_id, transaction.row(_LEASED, batch=batch_id))


def _lease(batch_id: str, row: tuple[bool, str, int, list[int], float] | None) -> Lease | None:
    return Lease(Batch(batch_id, Lane(row[1], row[2])), row[3], row[4]) if row and row[0] else None


def open_rows(transaction: Transaction, lease: Lease) -> list[Delivery]:
    """The batch's rows, less those that something else has ended."""
    if lease.batch.lane.stage == ROUTING:
        rows = transaction.rows(_OPEN_NOTIFICATIONS, seqs=id_array([id // 1000 for id in lease.ids]))
    else:
        rows = transaction.rows(_OPEN_DELIVERIES, ids=id_array(lease.ids))
    return [Delivery(*row) for row in rows]


def steps(transaction: Transaction, seqs: Iterable[int]) -> list[Step]:
    return [Step(*row) for row in transaction.rows(_STEPS, seqs=id_array(list(seqs)))]


def wake(transaction: Transaction, ids: Sequence[int]) -> None:
    """Make waiting steps due now."""
    transaction.run(_WAKE, ids=id_array(ids))


def release_if_held(transaction: Transaction, batch: Batch) -> bool:
    return bool(transaction.run(_RELEASE_IF_HELD, batch=batch.id))


def add_deliveries(
    transaction: Transaction, deliveries: Sequence[NewDelivery], replacing: Sequence[int]
) -> None:
    if replacing:
        transaction.run(_DROP_PLACEHOLDERS, ids=id_array(replacing))
    if deliveries:
        transaction.run(_ADD_DELIVERIES, rows=as_json(deliveries))


def settle(transaction: Transaction, lane: Lane, settlements: list[Settlement]) -> None:
    """Record each ending, and queue each row that stays open. Rows are locked in id order."""
    if not settlements:
        return
    settlements.sort(key=lambda settlement: settlement.id)
    if lane.stage == ROUTING:
        transaction.run(_ADD_PLACEHOLDERS, ids=id_array([settlement.id for settlement in settlements]))
    # A hook's turn says nothing about its delivery, so it leaves the status alone.
    statement = _REQUEUE if lane.stage in HOOKS else _SETTLE_FORWARD_ONLY
    transaction.run(statement, rows=as_json(settlements), **lane._asdict())
