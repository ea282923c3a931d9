"""The inbox: a channel whose messages are kept, encrypted, for the host's own pages to show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import json, msgpack

from beacon.enums import Status
from beacon.errors import InvalidRequest
from beacon.message import Message
from beacon.providers.bulk import BulkProvider
from beacon.request import identifier

if TYPE_CHECKING:
    from beacon.client import Beacon

MAX_PAGE = 200
_NO_ID = 2**63 - 1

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


@dataclass(frozen=True, slots=True)
class InboxEntry:
    id: int
    type: str
    title: str
    text: str
    """Plain text, like the title: escape both in a page."""
    data: Mapping[str, str]
    created_at: datetime
    read_at: datetime | None


@dataclass(frozen=True, slots=True)
class InboxPage:
    entries: list[InboxEntry]
    """The newest first."""
    next: int | None
    """The `before` of the next page; None on the last."""


class Inbox(BulkProvider):
    """`beacon.inbox`, and the provider of its channel."""

    name = "inbox"

    def __init__(self, beacon: "Beacon") -> None:
        self._beacon = beacon

    def list(
        self, user_id: str, *, before: int | None = None, limit: int = 20, unread: bool = False
    ) -> InboxPage:
        if type(limit) is not int or not 1 <= limit <= MAX_PAGE:
            raise InvalidRequest(f"limit must be 1 to {MAX_PAGE}")
        user_id, before = identifier(user_id, "user_id"), _NO_ID if before is None else _id(before)
        statement = _PAGE.format("AND read_at IS NULL" if unread else "")
        with self._beacon.database.transaction() as transaction:
            rows = transaction.rows(statement, user_id=user_id, before=before, limit=limit + 1)
        entries = []
        for id, delivery_id, kind, created_at, read_at, sealed in rows[:limit]:
            title, text, data = msgpack.decode(
                self._beacon.payloads.keyring.open(sealed, binding(delivery_id, user_id))
            )
            entries.append(InboxEntry(id, kind, title, text, data or {}, created_at, read_at))
        return InboxPage(entries, entries[-1].id if len(rows) > limit else None)

    def unread(self, user_id: str) -> int:
        with self._beacon.database.transaction() as transaction:
            return int(transaction.row(_UNREAD, user_id=identifier(user_id, "user_id"))[0])

    def mark_read(self, user_id: str, ids: Collection[int] | None = None) -> int:
        """Mark these entries of the user's, or all. Their deliveries become DELIVERED. Returns how many were unread."""
        from beacon.store import receipts

        user_id, chosen = identifier(user_id, "user_id"), None if ids is None else [_id(id) for id in ids]
        with self._beacon.database.transaction() as transaction:
            read = transaction.rows(_MARK_IF_UNREAD, user_id=user_id, ids=chosen)
            receipts.move_forward(transaction, [receipts.Move(id, Status.DELIVERED) for (id,) in read])
        return len(read)

    def send_all(self, messages: Sequence[Message]) -> None:
        """A repeat changes nothing, so an inbox never shows one twice."""
        seal, rows = self._beacon.payloads.keyring.seal, []
        for message in messages:
            id = self._beacon.signer.delivery_id(message.id) or 0
            content = seal(
                msgpack.encode((message.subject, message.text, message.data)), binding(id, message.to)
            )
            rows.append({"delivery_id": id, "user_id": message.to, "type": message.type, "content": content})
        with self._beacon.database.transaction() as transaction:
            transaction.run(_ADD_IF_NEW, rows=json.encode(rows).decode())


def binding(delivery_id: int, user_id: str) -> bytes:
    return f"i{delivery_id}\0{user_id}".encode()


def _id(value: object) -> int:
    if type(value) is not int or not 0 <= value < _NO_ID:
        raise InvalidRequest("an entry's id is a whole number")
    return value
