"""The operator's SQL. Each statement reads a bounded number of rows, however large the tables are."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec import json

from beacon.encryption import KEY_ID_SIZE
from beacon.enums import Channel, Status
from beacon.gate import State
from beacon.lanes import ALONE, DEAD_LETTERS, ROUTING, STAGES, STATUS_HOOK
from beacon.monitoring import (
    COUNT_LIMIT,
    RELAY_SILENCE,
    Activity,
    Backlog,
    BroadcastSummary,
    Event,
    Overview,
)
from beacon.store.database import Transaction, id_array
from beacon.store.queue import OUTBOX
from beacon.suppression import Cause, Suppression

_STAGE_NAMES = {ROUTING: "routing", DEAD_LETTERS: "dead-letter-hook", STATUS_HOOK: "status-hook"}
_RANKS = f"generate_series(0, {ALONE}) AS lane(rank)"
_QUEUED = f"beacon.notification_queue WHERE rank = ANY('{id_array(list(range(ALONE + 1)))}') AND stage = wanted.stage"

_OUTBOX = f"""
SELECT (SELECT count(*) FROM (SELECT FROM beacon.outbox ORDER BY priority LIMIT {COUNT_LIMIT}) AS bounded),
       (SELECT date_part('epoch', clock_timestamp()
                                  - min((SELECT min(created_at) FROM beacon.outbox WHERE priority = lane.rank)))
        FROM {_RANKS})
"""
_STAGES = f"""
SELECT wanted.stage, due.count + later.count + batches.held, due.count + batches.due,
       date_part('epoch', now() - least(head.due_at, batches.due_at)),
       EXISTS (SELECT FROM beacon.pause WHERE stage = wanted.stage AND from_rank = 0 AND until > now())
FROM unnest(%(stages)s::text[]) WITH ORDINALITY AS wanted(stage, place),
LATERAL (SELECT count(*) FROM (SELECT FROM {_QUEUED} AND due_at <= now() LIMIT {COUNT_LIMIT}) AS bounded) AS due,
LATERAL (
    SELECT count(*) FROM (SELECT FROM {_QUEUED} AND due_at > now() LIMIT {COUNT_LIMIT} - due.count) AS bounded
) AS later,
LATERAL (
    SELECT min((SELECT min(due_at) FROM beacon.notification_queue AS q
                WHERE q.rank = lane.rank AND q.stage = wanted.stage AND due_at <= now())) AS due_at FROM {_RANKS}
) AS head,
LATERAL (
    SELECT coalesce(sum(cardinality(ids)), 0) AS held,
           coalesce(sum(cardinality(ids)) FILTER (WHERE due_at <= now()), 0) AS due,
           min(due_at) FILTER (WHERE due_at <= now() AND NOT leased) AS due_at
    FROM beacon.batch WHERE stage = wanted.stage
) AS batches
ORDER BY wanted.place
"""
_DEAD_LETTERS = f"""
SELECT count(*) FROM (SELECT FROM beacon.notification_status WHERE failed_at IS NOT NULL LIMIT {COUNT_LIMIT}) AS bounded
"""
# Only a relay drops silent workers, so with none running they are told by their age.
_PULSE = f"""
SELECT (SELECT count(*) FROM beacon.worker
        WHERE seen_at > now() - make_interval(secs => {RELAY_SILENCE} + 2 * (SELECT count(*) FROM beacon.worker))),
       (SELECT date_part('epoch', clock_timestamp() - max(at)) FROM beacon.relay_seen)
"""
_ACTIVITY = """
SELECT date_bin('1 min', at, 'epoch'), channel COLLATE "C", status COLLATE "C", sum(count)::bigint FROM beacon.activity
WHERE at >= date_trunc('minute', now()) - make_interval(mins => %(minutes)s - 1) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
"""
_TOTALS = "SELECT channel, status, sum(count)::bigint FROM beacon.activity GROUP BY 1, 2 ORDER BY 1, 2"
_GATES = "SELECT name, state, date_part('epoch', now()) FROM beacon.provider_state ORDER BY name"
# An index on the outbox's user ids would slow every host transaction, so only its latest rows are read.
_KEYS_OF_USER = f"""
SELECT key FROM (
    (SELECT seq, key FROM beacon.notification WHERE user_id = %(user)s ORDER BY seq DESC LIMIT %(limit)s)
    UNION ALL
    SELECT seq, key FROM {_RANKS}, LATERAL (
        SELECT seq, key, user_id FROM beacon.outbox WHERE priority = lane.rank ORDER BY created_at DESC LIMIT 20000
    ) AS latest WHERE user_id = %(user)s
) AS found ORDER BY seq DESC LIMIT %(limit)s
"""
_EVENTS = """
SELECT delivery_id, at, status, provider, attempts, reason FROM beacon.delivery_event
WHERE delivery_id = ANY(%(ids)s::bigint[]) ORDER BY at, attempts
"""
_DESTINATIONS = """
SELECT id, destination, failed_at IS NOT NULL FROM beacon.notification_status WHERE id = ANY(%(ids)s::bigint[])
"""
_SUPPRESSIONS = (
    "SELECT channel, cause, created_at FROM beacon.suppression ORDER BY created_at DESC LIMIT %(limit)s"
)
_BROADCASTS = """
SELECT n.key, n.type,
       CASE WHEN EXISTS (SELECT FROM beacon.cancellation WHERE id = n.id) THEN 'CANCELLED'
            ELSE coalesce(s.status, 'CREATED') END, b.users, n.created_at, s.reason
FROM beacon.broadcast AS b JOIN beacon.notification AS n USING (id)
LEFT JOIN beacon.notification_status AS s ON s.id = n.seq * 1000
ORDER BY b.started_at DESC LIMIT %(limit)s
"""
_PAUSE = """
INSERT INTO beacon.pause (stage, from_rank, until) VALUES (%(stage)s, 0, 'infinity') ON CONFLICT DO NOTHING
"""
_RESUME = "DELETE FROM beacon.pause WHERE stage = %(stage)s AND from_rank = 0"
_VERSION = "SELECT version_num FROM beacon.alembic_version"
_RECENT = "(SELECT * FROM beacon.notification ORDER BY seq DESC LIMIT 1000) AS recent"
_A_USER = f"SELECT user_id FROM {_RECENT} WHERE user_id IS NOT NULL LIMIT 1"
_KEY_IDS = f"""
SELECT substring(envelope FOR {KEY_ID_SIZE}) FROM {_RECENT}
UNION SELECT substring(envelope FOR {KEY_ID_SIZE}) FROM (SELECT envelope FROM beacon.outbox LIMIT 1000) AS waiting
"""
_PING = "SELECT FROM beacon.pause LIMIT 1"


def overview(transaction: Transaction, served: Collection[Channel]) -> Overview:
    """Hooks, and channels that have no provider, are shown only if they have work or are paused."""
    waiting, wait = transaction.row(_OUTBOX)
    stages = [Backlog(OUTBOX, waiting, waiting, wait, False)]
    for stage, backlog, due, wait, paused in transaction.rows(_STAGES, stages=list(STAGES)):
        if backlog or paused or stage in served or stage == ROUTING:
            counts = min(backlog, COUNT_LIMIT), min(due, COUNT_LIMIT)
            stages.append(Backlog(_STAGE_NAMES.get(stage, stage), *counts, wait, paused))
    return Overview(stages, transaction.row(_DEAD_LETTERS)[0], *pulse(transaction))


def pulse(transaction: Transaction) -> tuple[int, float | None]:
    """How many workers are alive, and the seconds since a relay ran."""
    workers, age = transaction.row(_PULSE)
    return workers, age


def activity(transaction: Transaction, minutes: int) -> list[Activity]:
    rows = transaction.rows(_ACTIVITY, minutes=minutes)
    channels = {channel.value: channel for channel in Channel}
    return [Activity(at, channels.get(channel), status, count) for at, channel, status, count in rows]


def totals(transaction: Transaction) -> list[tuple[str, str, int]]:
    """How many deliveries of each channel have ever reached each status."""
    return transaction.rows(_TOTALS)


def gates(transaction: Transaction) -> dict[str, tuple[State, float]]:
    """Each provider's state, by `channel:name`, with the database's time."""
    return {name: (json.decode(state, type=State), now) for name, state, now in transaction.rows(_GATES)}


def keys_of_user(transaction: Transaction, user_id: str, limit: int) -> list[str]:
    return [key for (key,) in transaction.rows(_KEYS_OF_USER, user=user_id, limit=limit)]


def earlier_events(transaction: Transaction, ids: Sequence[int]) -> dict[int, list[Event]]:
    found: dict[int, list[Event]] = defaultdict(list)
    for id, at, status, *rest in transaction.rows(_EVENTS, ids=id_array(ids)):
        found[id].append(Event(at, Status(status), *rest))
    return found


def destinations(transaction: Transaction, ids: Sequence[int]) -> dict[int, tuple[bytes | None, bool]]:
    """Each delivery's sealed destination, and whether it is a dead letter."""
    return {id: (sealed, dead) for id, sealed, dead in transaction.rows(_DESTINATIONS, ids=id_array(ids))}


def suppressions(transaction: Transaction, limit: int) -> list[Suppression]:
    rows = transaction.rows(_SUPPRESSIONS, limit=limit)
    return [Suppression(Channel(channel), Cause(cause), at) for channel, cause, at in rows]


def broadcasts(transaction: Transaction, limit: int) -> list[BroadcastSummary]:
    rows = transaction.rows(_BROADCASTS, limit=limit)
    return [BroadcastSummary(key, type, Status(status), *rest) for key, type, status, *rest in rows]


def set_paused(transaction: Transaction, channel: Channel, paused: bool) -> bool:
    return bool(transaction.run(_PAUSE if paused else _RESUME, stage=channel.value))


def ping(transaction: Transaction) -> None:
    """Raises unless Beacon's tables can be read."""
    transaction.row(_PING)


def schema_version(transaction: Transaction) -> str | None:
    return next((version for (version,) in transaction.rows(_VERSION)), None)


def recent_user(transaction: Transaction) -> str | None:
    return next((user_id for (user_id,) in transaction.rows(_A_USER)), None)


def recent_key_ids(transaction: Transaction) -> list[bytes]:
    """Of the keys that the latest notifications were sealed with."""
    return [key_id for (key_id,) in transaction.rows(_KEY_IDS)]
