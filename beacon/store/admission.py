"""Moving rows out of the outbox: where one key becomes one notification."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, json

from beacon.lanes import BATCH_BYTES
from beacon.outbox import OutboxRow
from beacon.store.database import Transaction, as_json

# Writers insert in id order, so two that hold the same keys can't deadlock. A row that `send` called a
# duplicate never wins, even if its priority brings it here first.
_ADMIT_IF_NEW = """
WITH taken AS ({}
), admitted AS (
    INSERT INTO beacon.notification (seq, created_at, id, priority, key, user_id, type, envelope, context,
                                     expires_at, broadcast)
    SELECT seq, created_at, id, priority, key, user_id, type, envelope, context, expires_at, broadcast
    FROM taken WHERE duplicate IS NOT TRUE ORDER BY id, seq
    ON CONFLICT (id) DO NOTHING
    RETURNING seq
)
SELECT ARRAY(SELECT seq * 1000 FROM admitted ORDER BY seq),
       (SELECT json_agg(json_build_object(
            'seq', seq, 'created_at', created_at, 'id', id, 'priority', priority, 'key', key,
            'user_id', user_id, 'type', type, 'envelope', translate(encode(envelope, 'base64'), E'\\n', ''),
            'context', encode(context, 'base64')))::text
        FROM taken WHERE seq NOT IN (SELECT seq FROM admitted))
"""

_TAKE_AND_ADMIT_IF_NEW = _ADMIT_IF_NEW.format(f"""
DELETE FROM beacon.outbox WHERE ctid = ANY(ARRAY(
    SELECT place FROM (
        SELECT place, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
            SELECT ctid AS place, octet_length(context) AS size FROM beacon.outbox
            WHERE priority = %(rank)s AND created_at >= to_timestamp(%(head)s) - interval '1 ms'
            ORDER BY created_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED) AS due
    ) AS sized WHERE before < {BATCH_BYTES}))
RETURNING *, NULL::uuid AS broadcast""")

# Numbered in the order of their insertion, so that they go to the end of the primary key.
_ADMIT_GIVEN_IF_NEW = _ADMIT_IF_NEW.format("""
SELECT nextval('beacon.outbox_seq_seq') AS seq, now() AS created_at, id, priority, key, user_id, type,
       decode(envelope, 'base64') AS envelope, decode(context, 'base64') AS context,
       to_timestamp(expires_at) AS expires_at, broadcast, false AS duplicate
FROM json_to_recordset(%(rows)s::json) AS given(id uuid, priority smallint, key text, user_id text, type text,
    envelope text, context text, expires_at float8, broadcast uuid)
ORDER BY id""")

_ORIGINALS = """
SELECT DISTINCT ON (id) id::text, user_id, type, envelope FROM (
    SELECT 0 AS place, seq, id, user_id, type, envelope FROM beacon.notification WHERE id = ANY(%(ids)s::uuid[])
    UNION ALL
    SELECT 1, seq, id, user_id, type, envelope FROM beacon.outbox
    WHERE id = ANY(%(ids)s::uuid[]) AND duplicate IS NOT TRUE
) AS found ORDER BY id, place, seq
"""

_KEEP_AS_DEAD_LETTERS = """
WITH kept AS (
    INSERT INTO beacon.notification (seq, created_at, id, priority, key, user_id, type, envelope, context)
    SELECT seq, created_at, id, priority, key, user_id, type, decode(envelope, 'base64'), decode(context, 'base64')
    FROM json_to_recordset(%(twins)s::json) AS twin(seq bigint, created_at timestamptz, id uuid, priority smallint,
        key text, user_id text, type text, envelope text, context text)
    ORDER BY id ON CONFLICT (id) DO NOTHING
    RETURNING seq
)
INSERT INTO beacon.notification_status (id, since, failed_at, status, reason)
SELECT seq * 1000, now(), now(), 'FAILED', 'its key was already used for another recipient or type' FROM kept
"""


class Twin(Struct):
    """An outbox row whose key was taken."""

    seq: int
    created_at: str
    id: str
    priority: int
    key: str
    user_id: str | None
    type: str
    envelope: bytes
    context: str


class Original(NamedTuple):
    user_id: str | None
    type: str
    envelope: bytes


def take(transaction: Transaction, rank: int, head: float, limit: int) -> tuple[list[int], list[Twin]]:
    """The new notifications, as the ids of their place 0, and the repeats."""
    return _admitted(*transaction.row(_TAKE_AND_ADMIT_IF_NEW, rank=rank, head=head, limit=limit))


def admit(transaction: Transaction, rows: Sequence[OutboxRow]) -> tuple[list[int], list[Twin]]:
    """As `take`, for rows that a worker made, which have no need of the outbox."""
    return _admitted(*transaction.row(_ADMIT_GIVEN_IF_NEW, rows=as_json(rows)))


def _admitted(ids: list[int], twins: str | None) -> tuple[list[int], list[Twin]]:
    return ids, json.decode(twins, type=list[Twin]) if twins else []


def originals(transaction: Transaction, twins: Sequence[Twin]) -> dict[str, Original]:
    rows = transaction.rows(_ORIGINALS, ids=[twin.id for twin in twins])
    return {id: Original(*rest) for id, *rest in rows}


def keep_as_dead_letters(transaction: Transaction, twins: Sequence[Twin]) -> None:
    transaction.run(_KEEP_AS_DEAD_LETTERS, twins=as_json(twins))
