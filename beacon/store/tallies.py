"""Locked, per-person state for digests and frequency caps, and the members of digests."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from beacon.store.database import Transaction, as_json, id_array

# In order, so that two routing tasks can't deadlock.
_LOCK = """
INSERT INTO beacon.tally AS t (subject, keep_until, state)
SELECT subject, now(), '' FROM unnest(%(subjects)s::bytea[]) AS subject
ON CONFLICT (subject) DO UPDATE SET state = t.state
RETURNING subject, state
"""
_STORE = """
UPDATE beacon.tally AS t SET state = r.state, keep_until = to_timestamp(r.keep_until)
FROM json_to_recordset(%(rows)s::json) AS r(subject text, state text, keep_until float8)
WHERE t.subject = decode(r.subject, 'base64')
"""
_PRUNE = """
DELETE FROM beacon.tally WHERE subject = ANY(ARRAY(
    SELECT subject FROM beacon.tally WHERE keep_until < now() - interval '1 hour'
    ORDER BY keep_until LIMIT 5000 FOR UPDATE SKIP LOCKED))
"""
_JOIN = """
UPDATE beacon.notification AS n SET digest = r.digest
FROM json_to_recordset(%(rows)s::json) AS r(seq bigint, digest uuid) WHERE n.seq = r.seq
"""
_MEMBERS = """
SELECT n.digest::text, n.seq * 1000, n.key, n.context,
       CASE WHEN EXISTS (SELECT FROM beacon.cancellation WHERE id IN (n.id, n.broadcast)) THEN 'CANCELLED'
            WHEN n.expires_at <= now() THEN 'EXPIRED' END
FROM beacon.notification AS n WHERE n.digest = ANY(%(digests)s::uuid[]) ORDER BY n.seq
"""
_LEAVE_OUT = """
INSERT INTO beacon.notification_status (id, since, status, reason)
SELECT unnest(%(ids)s::bigint[]), now(), %(status)s, 'left out of its digest' ON CONFLICT (id) DO NOTHING
"""


class Member(NamedTuple):
    key: str
    context: bytes


def lock(transaction: Transaction, subjects: Collection[bytes]) -> dict[bytes, str]:
    """Each subject's state, empty for a new one."""
    return dict(transaction.rows(_LOCK, subjects=sorted(subjects)))


def store(transaction: Transaction, states: Mapping[bytes, tuple[str, float]]) -> None:
    rows = [
        {"subject": subject, "state": state, "keep_until": until}
        for subject, (state, until) in states.items()
    ]
    transaction.run(_STORE, rows=as_json(rows))


def prune(transaction: Transaction) -> None:
    transaction.run(_PRUNE)


def join(transaction: Transaction, digests: Mapping[int, str]) -> None:
    """Make notifications, given by seq, members of digests."""
    transaction.run(_JOIN, rows=as_json([{"seq": seq, "digest": id} for seq, id in digests.items()]))


def members(transaction: Transaction, digests: Collection[str]) -> dict[str, list[Member]]:
    """In the order they were sent. Those that were cancelled or have expired are left out, and marked so."""
    found: dict[str, list[Member]] = {id: [] for id in digests}
    ended: dict[str, list[int]] = {}
    for digest, id, key, context, ending in transaction.rows(_MEMBERS, digests=list(digests)):
        if ending:
            ended.setdefault(ending, []).append(id)
        else:
            found[digest].append(Member(key, context))
    for status, ids in ended.items():
        transaction.run(_LEAVE_OUT, ids=id_array(ids), status=status)
    return found
