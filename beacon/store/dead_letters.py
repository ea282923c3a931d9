"""Listing, replaying and discarding dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from beacon.enums import Channel
from beacon.errors import InvalidRequest
from beacon.lanes import ROUTING
from beacon.records import DeadLetter
from beacon.request import notification_id

if TYPE_CHECKING:
    from beacon.store.database import Database

GROUPED = 50_000
"""How many of the latest dead letters are sorted into groups."""
_PAGE = 5000

_DEAD = """
FROM beacon.notification_status AS s JOIN beacon.notification AS n ON n.seq = s.id / 1000
WHERE s.failed_at IS NOT NULL
"""
_COLUMNS = "SELECT s.id, n.key, n.type, n.user_id, s.channel, s.provider, s.attempts, s.reason, s.failed_at"
_LATEST = f"{_COLUMNS} {_DEAD} ORDER BY s.failed_at DESC LIMIT %(limit)s"
_BY_ID = f"{_COLUMNS} {_DEAD} AND s.id = ANY(%(ids)s::bigint[])"
# An index on the reason would cost every settlement its in-place update, so groups cover only the latest.
_RECENT = f"""(
    SELECT * FROM beacon.notification_status WHERE failed_at IS NOT NULL ORDER BY failed_at DESC LIMIT {GROUPED}
)"""
_GROUPS = (
    f"SELECT coalesce(reason, ''), count(*), max(failed_at) FROM {_RECENT} AS s GROUP BY 1 ORDER BY 2 DESC, 1"
)
_LATEST_OF_GROUP = f"""
{_COLUMNS} FROM {_RECENT} AS s JOIN beacon.notification AS n ON n.seq = s.id / 1000
WHERE coalesce(s.reason, '') = %(reason)s ORDER BY s.failed_at DESC LIMIT %(limit)s
"""
_IDS_BY_REASON = """
SELECT id FROM beacon.notification_status
WHERE failed_at IS NOT NULL AND (%(reason)s::text IS NULL OR coalesce(reason, '') = %(reason)s)
"""
_IDS_BY_KEY = f"""
SELECT s.id {_DEAD} AND (n.key = %(key)s OR n.broadcast = %(id)s::uuid
    OR n.id = (SELECT digest FROM beacon.notification WHERE id = %(id)s::uuid))
"""

_DISCARD_IF_DEAD = """
UPDATE beacon.notification_status SET failed_at = NULL WHERE id = ANY(%(ids)s::bigint[]) AND failed_at IS NOT NULL
"""
_REOPEN_IF_DEAD = f"""
WITH reopened AS (
    UPDATE beacon.notification_status AS s
    SET status = CASE WHEN s.channel IS NULL THEN 'CREATED' ELSE 'QUEUED' END, reason = 'replayed',
        replayed_message_id = s.message_id,
        attempts = 0, doubts = 0, crashes = 0, failed_at = NULL, since = now(), due_at = now(), updated_at = now()
    FROM beacon.notification AS n
    WHERE s.id = ANY(%(ids)s::bigint[]) AND s.failed_at IS NOT NULL AND n.seq = s.id / 1000
    RETURNING s.id, s.channel, n.priority
)
INSERT INTO beacon.notification_queue (delivery_id, due_at, rank, stage)
SELECT id, now(), priority, coalesce(channel, '{ROUTING}') FROM reopened
"""


@dataclass(frozen=True, slots=True)
class DeadLetterGroup:
    reason: str
    count: int
    latest: datetime
    partial: bool
    """Whether older dead letters went uncounted. Replaying or discarding by reason reaches those too."""


def latest(database: "Database", limit: int, reason: str | None = None) -> list[DeadLetter]:
    with database.transaction() as transaction:
        statement = _LATEST if reason is None else _LATEST_OF_GROUP
        return [_letter(*row) for row in transaction.rows(statement, limit=limit, reason=_storable(reason))]


def by_id(database: "Database", ids: Sequence[int]) -> list[DeadLetter]:
    with database.transaction() as transaction:
        return [_letter(*row) for row in transaction.rows(_BY_ID, ids=list(ids))]


def groups(database: "Database") -> list[DeadLetterGroup]:
    with database.transaction() as transaction:
        rows = transaction.rows(_GROUPS)
    partial = sum(count for _, count, _ in rows) >= GROUPED
    return [DeadLetterGroup(reason, count, at, partial) for reason, count, at in rows]


def replay(
    database: "Database", ids: Sequence[int], key: str | None, reason: str | None = None, *, everything: bool
) -> int:
    return _change(database, _REOPEN_IF_DEAD, _chosen(database, ids, key, reason, everything))


def discard(
    database: "Database", ids: Sequence[int], key: str | None, reason: str | None = None, *, everything: bool
) -> int:
    return _change(database, _DISCARD_IF_DEAD, _chosen(database, ids, key, reason, everything))


def _chosen(
    database: "Database", ids: Sequence[int], key: str | None, reason: str | None, everything: bool
) -> Sequence[int]:
    if bool(ids) + (key is not None) + (reason is not None) + everything > 1:
        raise InvalidRequest(
            "choose dead letters by id, by key, by reason or all of them, not in several ways"
        )
    if not everything and key is None and reason is None:
        return ids
    with database.transaction() as transaction:
        if key is None:
            return [id for (id,) in transaction.rows(_IDS_BY_REASON, reason=_storable(reason))]
        return [id for (id,) in transaction.rows(_IDS_BY_KEY, key=key, id=notification_id(key))]


def _change(database: "Database", statement: str, ids: Sequence[int]) -> int:
    ordered = sorted(id for id in ids if 0 <= id < 2**63)
    count = 0
    for start in range(0, len(ordered), _PAGE):
        with database.transaction() as transaction:
            count += transaction.run(statement, ids=ordered[start : start + _PAGE])
    return count


def _storable(reason: str | None) -> str | None:
    if reason and "\0" in reason:
        raise InvalidRequest("a reason can't hold a NUL character")
    return reason


def _letter(id: int, key: str, type: str, user_id: str | None, channel: str | None, *rest: Any) -> DeadLetter:
    return DeadLetter(id, key, type, user_id, Channel(channel) if channel else None, *rest)
