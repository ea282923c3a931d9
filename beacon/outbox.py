"""Requests as the one INSERT that joins the host's transaction."""

from collections.abc import Iterable, Sequence
from typing import cast

from msgspec import Struct, json

from beacon import context
from beacon.catalog import Catalog
from beacon.enums import RANK, Channel, Priority, Status
from beacon.errors import InvalidRequest
from beacon.payload import Contact, Envelope, Payloads, notification_row
from beacon.request import NotificationRequest, NotificationResponse, notification_id

MAX_STATEMENT_BYTES = 200 * 1024 * 1024

# No ON CONFLICT: it would wait for an uncommitted twin. The relay drops repeats instead.
INSERT = """INSERT INTO beacon.outbox (id, key, user_id, type, priority, envelope, context, duplicate)
SELECT id, key, user_id, type, priority, decode(envelope, 'base64'), decode(context, 'base64'),
       repeated OR beacon.is_known(id)
FROM json_to_recordset(CAST(CAST(%s AS text) AS json)) AS request(
    id uuid, key text, user_id text, type text, priority smallint, envelope text, context text, repeated boolean)
RETURNING duplicate"""


class OutboxRow(Struct, gc=False):
    id: str
    key: str
    user_id: str | None
    type: str
    priority: int
    envelope: bytes
    context: bytes
    repeated: bool
    """Whether the key stands earlier in the same statement."""


def outbox_rows(
    requests: Iterable[NotificationRequest], catalog: Catalog, payloads: Payloads
) -> list[OutboxRow]:
    rows = []
    keys = set()
    for request in requests:
        if not isinstance(request, NotificationRequest):
            raise InvalidRequest(f"expected a NotificationRequest, not {type(request).__name__}")
        kind = catalog.require(request.type)
        key, to = request.idempotency_key, request.to
        envelope = Envelope(
            kind.channels if request.channels is None else cast("tuple[Channel, ...]", request.channels),
            Contact(
                to.phone, to.email, to.push_tokens or (), _text(to.locale), _text(to.timezone), to.notifier
            )
            if to
            else None,
            request.scheduled_at.timestamp() if request.scheduled_at else None,
        )
        row = notification_row(key, request.user_id, request.type)
        rows.append(
            OutboxRow(
                notification_id(key),
                key,
                request.user_id,
                request.type,
                RANK[cast("Priority | None", request.priority) or kind.priority],
                payloads.seal_envelope(envelope, row),
                payloads.seal_context(context.pack(request.context), row),
                key in keys,
            )
        )
        keys.add(key)
    return rows


def argument(rows: Sequence[OutboxRow]) -> str:
    """All the rows as one JSON text, which every driver can pass."""
    encoded = json.encode(rows)
    if len(encoded) > MAX_STATEMENT_BYTES:
        raise InvalidRequest(f"these requests pass {MAX_STATEMENT_BYTES >> 20} MB: send fewer in each call")
    return encoded.decode()


def responses(
    rows: Sequence[OutboxRow], returned: Sequence[Sequence[bool | None]]
) -> list[NotificationResponse]:
    return [
        NotificationResponse(row.id, Status.CREATED, result[0])
        for row, result in zip(rows, returned, strict=True)
    ]


def _text(value: object) -> str | None:
    return str(value) if value else None
