"""The inbox: a channel whose messages are kept, encrypted, for the host's own pages to show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import msgpack

from beacon.enums import Status
from beacon.errors import InvalidRequest
from beacon.message import Message
from beacon.payload import inbox_row
from beacon.providers.bulk import BulkProvider
from beacon.request import identifier
from beacon.store import inbox, receipts

if TYPE_CHECKING:
    from beacon.client import Beacon

MAX_PAGE = 200
_NO_ID = 2**63 - 1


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
        with self._beacon.database.transaction() as transaction:
            rows = inbox.page(transaction, user_id, before, limit + 1, unread=unread)
        keyring, entries = self._beacon.payloads.keyring, []
        for row in rows[:limit]:
            title, text, data = msgpack.decode(keyring.open(row.content, inbox_row(row.delivery_id, user_id)))
            entries.append(InboxEntry(row.id, row.type, title, text, data or {}, row.created_at, row.read_at))
        return InboxPage(entries, entries[-1].id if len(rows) > limit else None)

    def unread(self, user_id: str) -> int:
        with self._beacon.database.transaction() as transaction:
            return inbox.unread(transaction, identifier(user_id, "user_id"))

    def mark_read(self, user_id: str, ids: Collection[int] | None = None) -> int:
        """Mark these entries of the user's, or all. Their deliveries become DELIVERED. Returns how many were unread."""
        user_id, chosen = identifier(user_id, "user_id"), None if ids is None else [_id(id) for id in ids]
        with self._beacon.database.transaction() as transaction:
            read = inbox.mark_read(transaction, user_id, chosen)
            receipts.move_forward(transaction, [receipts.Move(id, Status.DELIVERED) for id in read])
        return len(read)

    def send_all(self, messages: Sequence[Message]) -> None:
        """A repeat changes nothing, so an inbox never shows one twice."""
        seal, rows = self._beacon.payloads.keyring.seal, []
        for message in messages:
            id = self._beacon.signer.delivery_id(message.id) or 0
            content = seal(
                msgpack.encode((message.subject, message.text, message.data)), inbox_row(id, message.to)
            )
            rows.append(inbox.NewEntry(id, message.to, message.type, content))
        with self._beacon.database.transaction() as transaction:
            inbox.add(transaction, rows)


def _id(value: object) -> int:
    if type(value) is not int or not 0 <= value < _NO_ID:
        raise InvalidRequest("an entry's id is a whole number")
    return value
