"""Locked, per-person state for digests and frequency caps, and the members of digests."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from beacon.enums import Channel
from beacon.lanes import BATCH_BYTES, BATCH_SIZE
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
_ANY = "SELECT 1 FROM beacon.tally LIMIT 1"
_DROP = "DELETE FROM beacon.tally WHERE subject = %(subject)s"
_JOIN = """
UPDATE beacon.notification AS n SET digest = r.digest
FROM json_to_recordset(%(rows)s::json) AS r(seq bigint, digest uuid) WHERE n.seq = r.seq
"""
# Only a broadcast's member can carry a problem in place of its context, and a problem is short.
_JOINERS = f"""
SELECT seq, octet_length(context),
       CASE WHEN broadcast IS NOT NULL AND octet_length(context) <= {BATCH_BYTES // BATCH_SIZE} THEN context END
FROM beacon.notification WHERE seq = ANY(%(seqs)s::bigint[])
"""

# A member that is left out of a delivery gets a status of its own, in that delivery's place.
_MEMBERS = f"""
WITH sized AS (
    SELECT id, digest, sum(size) OVER (ORDER BY id) - size < {BATCH_BYTES} AS fits
    FROM json_to_recordset(%(rows)s::json) AS r(id bigint, digest uuid), LATERAL (
        SELECT coalesce(sum(octet_length(context)), 0) AS size FROM beacon.notification WHERE digest = r.digest
    ) AS contexts
), member AS (
    SELECT sized.id, n.seq, n.key, n.context,
           CASE WHEN EXISTS (SELECT FROM beacon.cancellation WHERE id IN (n.id, n.broadcast)) THEN 'CANCELLED'
                WHEN n.expires_at <= now() THEN 'EXPIRED' END AS ending
    FROM sized JOIN beacon.notification AS n USING (digest) WHERE fits
), left_out AS (
    INSERT INTO beacon.notification_status (id, channel, since, status, reason)
    SELECT seq * 1000 + mod(id, 1000), %(channel)s, now(), ending, 'left out of its digest' FROM member
    WHERE ending IS NOT NULL AND NOT EXISTS (SELECT FROM beacon.notification_status WHERE id = seq * 1000)
    ORDER BY 1 ON CONFLICT (id) DO NOTHING
)
SELECT sized.id, key, context FROM sized LEFT JOIN member ON member.id = sized.id AND ending IS NULL
WHERE fits ORDER BY seq
"""


class Joiner(NamedTuple):
    """A notification on its way into a digest."""

    size: int
    """The bytes of its context and attachments."""
    suspect: bytes | None
    """Its sealed context, if that may hold a problem."""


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


def any_kept(transaction: Transaction) -> bool:
    return bool(transaction.row(_ANY))


def drop(transaction: Transaction, subjects: Collection[bytes]) -> None:
    for subject in sorted(subjects):  # the order in which `lock` takes them
        transaction.run(_DROP, subject=subject)


def join(transaction: Transaction, digests: Mapping[int, str]) -> None:
    """Make notifications, given by seq, members of digests."""
    transaction.run(_JOIN, rows=as_json([{"seq": seq, "digest": id} for seq, id in digests.items()]))


def joiners(transaction: Transaction, seqs: list[int]) -> dict[int, Joiner]:
    rows = transaction.rows(_JOINERS, seqs=id_array(seqs)) if seqs else ()
    return {seq: Joiner(size, suspect) for seq, size, suspect in rows}


def members(
    transaction: Transaction, channel: Channel, digests: Mapping[int, str]
) -> dict[int, list[Member] | None]:
    """For each delivery of a digest, its members in the order they were sent; None if the batch has no room.

    Those that were cancelled or have expired are left out, and marked so.
    """
    found: dict[int, list[Member]] = {}
    rows = as_json([{"id": id, "digest": digest} for id, digest in digests.items()])
    for id, key, context in transaction.rows(_MEMBERS, rows=rows, channel=channel.value):
        listed = found.setdefault(id, [])
        if key:
            listed.append(Member(key, context))
    return {id: found.get(id) for id in digests}
