"""Listing and replaying dead letters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from beacon.enums import Channel
from beacon.errors import InvalidRequest
from beacon.lanes import ROUTING
from beacon.records import DeadLetter
from beacon.request import notification_id

if TYPE_CHECKING:
    from beacon.store.database import Database

_PAGE = 5000

_DEAD = """
FROM beacon.notification_status AS s JOIN beacon.notification AS n ON n.seq = s.id / 1000
WHERE s.failed_at IS NOT NULL
"""
_COLUMNS = "SELECT s.id, n.key, n.type, n.user_id, s.channel, s.provider, s.attempts, s.reason, s.failed_at"
_LATEST = f"{_COLUMNS} {_DEAD} ORDER BY s.failed_at DESC LIMIT %(limit)s"
_BY_ID = f"{_COLUMNS} {_DEAD} AND s.id = ANY(%(ids)s::bigint[])"
_IDS = f"""
SELECT s.id {_DEAD} AND (%(key)s::text IS NULL OR n.key = %(key)s OR n.broadcast = %(id)s::uuid
    OR n.id = (SELECT digest FROM beacon.notification WHERE id = %(id)s::uuid))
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


def latest(database: "Database", limit: int) -> list[DeadLetter]:
    with database.transaction() as transaction:
        return [_letter(*row) for row in transaction.rows(_LATEST, limit=limit)]


def by_id(database: "Database", ids: Sequence[int]) -> list[DeadLetter]:
    with database.transaction() as transaction:
        return [_letter(*row) for row in transaction.rows(_BY_ID, ids=list(ids))]


def replay(database: "Database", ids: Sequence[int], key: str | None, *, everything: bool) -> int:
    if bool(ids) + (key is not None) + everything > 1:
        raise InvalidRequest("choose dead letters by id, by key or all of them, not in several ways")
    if everything or key is not None:
        with database.transaction() as transaction:
            ids = [id for (id,) in transaction.rows(_IDS, key=key, id=notification_id(key or ""))]
    ordered = sorted(ids)
    count = 0
    for start in range(0, len(ordered), _PAGE):
        with database.transaction() as transaction:
            count += transaction.run(_REOPEN_IF_DEAD, ids=ordered[start : start + _PAGE])
    return count


def _letter(id: int, key: str, type: str, user_id: str | None, channel: str | None, *rest: Any) -> DeadLetter:
    return DeadLetter(id, key, type, user_id, Channel(channel) if channel else None, *rest)
