"""How far broadcasts have got."""

from typing import TYPE_CHECKING

from beacon.broadcast import BroadcastProgress
from beacon.enums import Status
from beacon.store import statuses

if TYPE_CHECKING:
    from beacon.store.database import Database, Transaction

_PLACE = """
SELECT n.context, b.last_user_id FROM beacon.notification AS n LEFT JOIN beacon.broadcast AS b USING (id)
WHERE n.seq = %(seq)s
"""
# A page's members are numbered after those of the page before.
_MOVE_ON = """
WITH page AS (
    SELECT count(*), max(seq) AS last_seq FROM beacon.notification
    WHERE broadcast = %(id)s AND seq > coalesce((SELECT last_seq FROM beacon.broadcast WHERE id = %(id)s),
                                                (SELECT seq FROM beacon.notification WHERE id = %(id)s))
), counted AS (
    INSERT INTO beacon.broadcast_count (broadcast, status, count) SELECT %(id)s, 'CREATED', count FROM page
)
INSERT INTO beacon.broadcast AS b (id, users, last_user_id, last_seq)
SELECT %(id)s, %(users)s, %(last)s, coalesce(last_seq, 0) FROM page
ON CONFLICT (id) DO UPDATE SET users = b.users + excluded.users, last_user_id = excluded.last_user_id,
    last_seq = greatest(b.last_seq, excluded.last_seq)
"""
_MERGE_COUNTS = """
WITH taken AS (
    DELETE FROM beacon.broadcast_count WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM beacon.broadcast_count
        WHERE broadcast = ANY(ARRAY(SELECT DISTINCT broadcast FROM beacon.broadcast_count WHERE NOT merged LIMIT 1000))
        FOR UPDATE SKIP LOCKED))
    RETURNING *
)
INSERT INTO beacon.broadcast_count (broadcast, status, count, merged)
SELECT broadcast, status, sum(count), true FROM taken GROUP BY 1, 2 HAVING sum(count) <> 0
"""

# Each gives the users as a row without a status, so that they are of the same moment as the counts.
_USERS = "SELECT NULL, users FROM beacon.broadcast WHERE id = %(id)s"
_RUNNING_COUNTS = f"""
{_USERS} UNION ALL
SELECT status, sum(count)::bigint FROM beacon.broadcast_count WHERE broadcast = %(id)s GROUP BY 1 HAVING sum(count) <> 0
"""
# A notification in a digest fares as the digest does. After a cancellation, a delivery that is waiting
# counts as CANCELLED, which it becomes when it falls due.
_COUNT_EACH_MEMBER = f"""
{_USERS} UNION ALL
SELECT CASE WHEN %(cancelled)s AND s.due_at > now() THEN 'CANCELLED' ELSE coalesce(s.status, 'CREATED') END, count(*)
FROM beacon.notification AS n
CROSS JOIN LATERAL (
    SELECT 1000 * CASE WHEN n.digest IS NULL THEN n.seq
                       ELSE (SELECT seq FROM beacon.notification WHERE id = n.digest) END AS id
) AS first
LEFT JOIN beacon.notification_status AS s ON s.id BETWEEN first.id AND first.id + 999
WHERE n.broadcast = %(id)s GROUP BY 1
"""
_ANY_IN_A_DIGEST = "SELECT 1 FROM beacon.notification WHERE broadcast = %(id)s AND digest IS NOT NULL LIMIT 1"


def place(transaction: "Transaction", seq: int) -> tuple[bytes, str | None]:
    """A broadcast's sealed context, and the last user that it reached."""
    context, last = transaction.row(_PLACE, seq=seq)
    return context, last


def move_on(transaction: "Transaction", id: str, users: int, last: str) -> None:
    """Record a page whose notifications were just admitted, and have no status yet."""
    transaction.run(_MOVE_ON, id=id, users=users, last=last)


def merge_counts(transaction: "Transaction") -> None:
    transaction.run(_MERGE_COUNTS)


def progress(database: "Database", key: str) -> BroadcastProgress | None:
    found = statuses.by_key(database, key)
    if found is None or found.user_id or any(each.channel for each in found.deliveries):
        return None
    with database.transaction() as transaction:
        counts = _counts(transaction, found.id, cancelled=bool(found.cancelled_at))
    users, waiting = counts.pop(None, 0), counts.pop(Status.CREATED, 0)
    deliveries = {Status(name): count for name, count in counts.items() if name}
    reason = next((each.reason for each in found.deliveries), None)
    return BroadcastProgress(key, found.status, users, waiting, deliveries, reason)


def _counts(transaction: "Transaction", id: str, *, cancelled: bool) -> dict[str | None, int]:
    """The running counts know only members' own statuses, so where those don't tell, each member is read."""
    counts = dict(transaction.rows(_RUNNING_COUNTS, id=id))
    unmarked = cancelled and (Status.CREATED in counts or Status.QUEUED in counts)
    if unmarked or transaction.row(_ANY_IN_A_DIGEST, id=id):
        return dict(transaction.rows(_COUNT_EACH_MEMBER, id=id, cancelled=cancelled))
    return counts
