"""Reading what became of notifications."""

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from beacon.enums import PRIORITIES, Channel, Status
from beacon.records import DeliveryStatus, NotificationStatus, overall
from beacon.request import notification_id

if TYPE_CHECKING:
    from beacon.store.database import Database, Transaction

_GONE = (Status.SENT, Status.DELIVERED, Status.BOUNCED)

# One statement, so a notification that the relay is moving is seen in exactly one of the tables.
_FIND = """
SELECT seq, (SELECT seq FROM beacon.notification WHERE id = found.digest), type, user_id, priority, created_at,
       (SELECT min(created_at) FROM beacon.cancellation WHERE id IN (%(id)s, found.broadcast)), broadcast IS NOT NULL
FROM (
    SELECT 0 AS place, seq, type, user_id, priority, created_at, broadcast, digest
    FROM beacon.notification WHERE id = %(id)s
    UNION ALL
    SELECT 1, seq, type, user_id, priority, created_at, NULL, NULL FROM beacon.outbox WHERE id = %(id)s
) AS found ORDER BY place, found.seq LIMIT 1
"""

_DELIVERIES = """
SELECT id, channel, status, provider, attempts, due_at, reason, message_id, updated_at
FROM beacon.notification_status
WHERE id BETWEEN %(seq)s::bigint * 1000 AND %(seq)s::bigint * 1000 + 999 ORDER BY id
"""

_LEASED = """
SELECT wanted FROM unnest(%(ids)s::bigint[]) AS wanted
WHERE EXISTS (SELECT FROM beacon.batch WHERE leased AND wanted = ANY(ids))
"""


def by_key(database: "Database", key: str) -> NotificationStatus | None:
    with database.transaction() as transaction:
        return read(transaction, key)


def read(transaction: "Transaction", key: str) -> NotificationStatus | None:
    id = notification_id(key)
    found = transaction.row(_FIND, id=id)
    if found is None:
        return None
    seq, digest, type, user_id, rank, created_at, cancelled_at, member = found
    rows = transaction.rows(_DELIVERIES, seq=seq)
    own = {row[0] % 1000: row for row in rows}
    if digest and 0 not in own:  # it fares as its digest does, except where it was left out
        rows = [own.get(row[0] % 1000, row) for row in transaction.rows(_DELIVERIES, seq=digest)]
    deliveries = [
        DeliveryStatus(delivery_id, channel and Channel(channel), Status(status), *rest)
        for delivery_id, channel, status, *rest in rows
    ]
    stopped = cancelled_at and member and not digest
    if stopped:
        deliveries = _as_cancelled(transaction, deliveries, cancelled_at)
    gone = dict.fromkeys(each.channel for each in deliveries if each.channel and each.status in _GONE)
    too_late = list(gone) if cancelled_at else []
    status = Status.CANCELLED if stopped and not deliveries else overall(each.status for each in deliveries)
    return NotificationStatus(
        id, key, status, type, user_id, PRIORITIES[rank], created_at, deliveries, cancelled_at, too_late
    )


def _as_cancelled(
    transaction: "Transaction", deliveries: list[DeliveryStatus], at: datetime
) -> list[DeliveryStatus]:
    """A cancelled broadcast's members are marked only as they fall due, but none that waits will be sent."""
    waiting = {each.id for each in deliveries if each.status in (Status.CREATED, Status.QUEUED)}
    waiting -= {id for (id,) in transaction.rows(_LEASED, ids=list(waiting))}
    return [
        replace(
            each,
            status=Status.CANCELLED,
            reason="cancelled",
            due_at=None,
            updated_at=max(at, each.updated_at),
        )
        if each.id in waiting
        else each
        for each in deliveries
    ]
