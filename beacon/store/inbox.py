"""The inbox's entries, as they are stored."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from beacon.store.database import Transaction, as_json, id_array

_ADD_IF_NEW = """
INSERT INTO beacon.inbox (delivery_id, user_id, type, content)
SELECT delivery_id, user_id, type, decode(content, 'base64')
FROM json_to_recordset(%(rows)s::json) AS r(delivery_id bigint, user_id text, type text, content text)
ORDER BY delivery_id ON CONFLICT DO NOTHING
"""
_PAGE = """
SELECT id, delivery_id, type, created_at, read_at, content FROM beacon.inbox
WHERE user_id = %(user_id)s AND id < %(before)s {} ORDER BY id DESC LIMIT %(limit)s
"""
_UNREAD = "SELECT count(*) FROM beacon.inbox WHERE user_id = %(user_id)s AND read_at IS NULL"
_MARK_IF_UNREAD = """
UPDATE beacon.inbox SET read_at = now()
WHERE user_id = %(user_id)s AND read_at IS NULL AND (%(ids)s::bigint[] IS NULL OR id = ANY(%(ids)s::bigint[]))
RETURNING delivery_id
"""


class NewEntry(Struct, gc=False):
    delivery_id: int
    user_id: str
    type: str
    content: bytes


class StoredEntry(NamedTuple):
    id: int
    delivery_id: int
    type: str
    created_at: datetime
    read_at: datetime | None
    content: bytes


def add(transaction: Transaction, entries: Sequence[NewEntry]) -> None:
    transaction.run(_ADD_IF_NEW, rows=as_json(entries))


def page(
    transaction: Transaction, user_id: str, before: int, limit: int, *, unread: bool
) -> list[StoredEntry]:
    statement = _PAGE.format("AND read_at IS NULL" if unread else "")
    return [
        StoredEntry(*row) for row in transaction.rows(statement, user_id=user_id, before=before, limit=limit)
    ]


def unread(transaction: Transaction, user_id: str) -> int:
    return int(transaction.row(_UNREAD, user_id=user_id)[0])


def mark_read(transaction: Transaction, user_id: str, ids: Sequence[int] | None) -> list[int]:
    """These entries, or all. Returns the deliveries of those that were unread."""
    chosen = None if ids is None else id_array(ids)
    return [id for (id,) in transaction.rows(_MARK_IF_UNREAD, user_id=user_id, ids=chosen)]
