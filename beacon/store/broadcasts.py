"""How far broadcasts have got."""

from typing import TYPE_CHECKING

from beacon.broadcast import BroadcastProgress
from beacon.enums import Status
from beacon.request import notification_id
from beacon.store import statuses

if TYPE_CHECKING:
    from beacon.store.database import Database, Transaction

_PLACE = """
SELECT n.context, b.last_user_id FROM beacon.notification AS n LEFT JOIN beacon.broadcast AS b USING (id)
WHERE n.seq = %(seq)s
"""
_MOVE_ON = """
INSERT INTO beacon.broadcast AS b (id, users, last_user_id) VALUES (%(id)s, %(users)s, %(last)s)
ON CONFLICT (id) DO UPDATE SET users = b.users + excluded.users, last_user_id = excluded.last_user_id
"""
# A notification in a digest fares as the digest does. After a cancellation, a delivery that is waiting
# counts as CANCELLED, which it becomes when it falls due.
_COUNTS = """
SELECT 'users', users FROM beacon.broadcast WHERE id = %(id)s
UNION ALL
SELECT 'waiting', count(*) FROM beacon.outbox WHERE broadcast = %(id)s AND duplicate IS NOT TRUE
UNION ALL
SELECT CASE WHEN %(cancelled)s AND s.due_at > now() THEN 'CANCELLED'
            ELSE coalesce(nullif(s.status, 'CREATED'), 'waiting') END, count(*)
FROM beacon.notification AS n
CROSS JOIN LATERAL (
    SELECT 1000 * CASE WHEN n.digest IS NULL THEN n.seq
                       ELSE (SELECT seq FROM beacon.notification WHERE id = n.digest) END AS id
) AS first
LEFT JOIN beacon.notification_status AS s ON s.id BETWEEN first.id AND first.id + 999
WHERE n.broadcast = %(id)s GROUP BY 1
"""


def place(transaction: "Transaction", seq: int) -> tuple[bytes, str | None]:
    """A broadcast's sealed context, and the last user that it reached."""
    context, last = transaction.row(_PLACE, seq=seq)
    return context, last


def move_on(transaction: "Transaction", id: str, users: int, last: str) -> None:
    transaction.run(_MOVE_ON, id=id, users=users, last=last)


def progress(database: "Database", key: str) -> BroadcastProgress | None:
    found = statuses.by_key(database, key)
    if found is None or found.user_id or any(each.channel for each in found.deliveries):
        return None
    with database.transaction() as transaction:
        rows = transaction.rows(_COUNTS, id=notification_id(key), cancelled=bool(found.cancelled_at))
    users, waiting = (sum(count for name, count in rows if name == wanted) for wanted in ("users", "waiting"))
    deliveries = {Status(name): count for name, count in rows if name.isupper()}
    reason = next((each.reason for each in found.deliveries), None)
    return BroadcastProgress(key, found.status, users, waiting, deliveries, reason)
