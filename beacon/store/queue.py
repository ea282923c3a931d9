"""Due work, and the batches that carry it to workers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import json

from beacon.lanes import ROUTING, Batch, Lane
from beacon.store.database import Transaction, as_json, id_array

START_WITHIN = 2.0
"""A batch is published only when a slot is free. One not leased in this time was lost by the broker."""

OUTBOX = "outbox"
"""Stands for the stage of a lane's rows that are still in the outbox."""

_LOOK = "SELECT turn, at, heads FROM beacon.look(%(lanes)s)"

_IN_FLIGHT = """
SELECT id::text, stage, rank, leased, deadline <= now() FROM beacon.batch WHERE leased OR due_at <= now()
"""

_HELD_LANES = "SELECT stage, rank FROM beacon.batch WHERE deadline > now() AND (leased OR due_at <= now())"

_WAITING_IDS = "SELECT ids FROM beacon.batch WHERE id = %(id)s::uuid AND NOT leased"

_TAKE_DUE = """
WITH taken AS (
    DELETE FROM beacon.notification_queue WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM beacon.notification_queue
        WHERE rank = %(rank)s AND stage = %(stage)s
          AND due_at BETWEEN to_timestamp(%(head)s) - interval '1 ms' AND now()
        ORDER BY due_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
    RETURNING delivery_id
)
SELECT ARRAY(SELECT DISTINCT delivery_id FROM taken ORDER BY delivery_id)
"""

_ADD_DUE = """
INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
SELECT unnest(%(ids)s::bigint[]), now(), %(rank)s, %(stage)s
"""

_ADD_BATCH = """
INSERT INTO beacon.batch (stage, rank, ids, due_at, deadline, retry)
VALUES (%(stage)s, %(rank)s, %(ids)s::bigint[], to_timestamp(%(due_at)s),
        greatest(now(), to_timestamp(%(due_at)s)) + make_interval(secs => %(within)s), %(retry)s)
RETURNING id::text
"""

_REQUEUE_IF_NOT_STARTED = """
WITH dropped AS (
    DELETE FROM beacon.batch WHERE id = ANY(%(batches)s::uuid[]) AND NOT leased RETURNING *
)
INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
SELECT unnest(ids), due_at, rank, stage FROM dropped
"""


class Look(NamedTuple):
    turn: int
    at: float
    heads: dict[Lane, float]
    """For each lane with due work, when its oldest row fell due."""


class InFlight(NamedTuple):
    batch: Batch
    leased: bool
    overdue: bool


def look(transaction: Transaction, starts: Mapping[Lane, float]) -> Look:
    """Find the head of each lane, reading from its start time on."""
    lanes = as_json(
        [{"stage": stage, "rank": rank, "start": start} for (stage, rank), start in starts.items()]
    )
    turn, at, heads = transaction.row(_LOOK, lanes=lanes)
    return Look(turn, at, {Lane(stage, rank): head for stage, rank, head in json.decode(heads or "[]")})


def worker_lane(lane: Lane) -> Lane:
    return Lane(ROUTING, lane.rank) if lane.stage == OUTBOX else lane


def in_flight(transaction: Transaction) -> list[InFlight]:
    rows = transaction.rows(_IN_FLIGHT)
    return [
        InFlight(Batch(id, Lane(stage, rank)), leased, overdue) for id, stage, rank, leased, overdue in rows
    ]


def held_lanes(transaction: Transaction) -> list[Lane]:
    """The lane of each batch that has a slot, or is about to."""
    return [Lane(*row) for row in transaction.rows(_HELD_LANES)]


def waiting_ids(transaction: Transaction, batch_id: str) -> list[int]:
    """Empty if the batch is gone, or a worker has it."""
    row: tuple[list[int]] | None = transaction.row(_WAITING_IDS, id=batch_id)
    return row[0] if row else []


def take_due(transaction: Transaction, lane: Lane, head: float, limit: int) -> list[int]:
    row: tuple[list[int]] = transaction.row(
        _TAKE_DUE, stage=lane.stage, rank=lane.rank, head=head, limit=limit
    )
    return row[0]


def add_due(transaction: Transaction, lane: Lane, ids: Sequence[int]) -> None:
    transaction.run(_ADD_DUE, **lane._asdict(), ids=id_array(ids))


def add_batch(
    transaction: Transaction, lane: Lane, ids: Sequence[int], due_at: float, *, retry: bool = False
) -> Batch:
    (id,) = transaction.row(
        _ADD_BATCH, **lane._asdict(), ids=id_array(ids), due_at=due_at, within=START_WITHIN, retry=retry
    )
    return Batch(id, lane)


def requeue_if_not_started(transaction: Transaction, batches: Sequence[Batch]) -> None:
    transaction.run(_REQUEUE_IF_NOT_STARTED, batches=[batch.id for batch in batches])
