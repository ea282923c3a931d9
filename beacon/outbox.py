"""Requests as the one INSERT that joins the host's transaction."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, json

from beacon import context, tracing
from beacon.broadcast import BroadcastRequest
from beacon.enums import RANK, Status
from beacon.errors import InvalidRequest
from beacon.payload import Contact, Envelope, Payloads, notification_row
from beacon.request import NotificationRequest, NotificationResponse, notification_id

if TYPE_CHECKING:
    from beacon.catalog import Catalog, NotificationType

MAX_STATEMENT_BYTES = 200 * 1024 * 1024

# No ON CONFLICT: it would wait for an uncommitted twin. The relay drops repeats instead.
INSERT = """INSERT INTO beacon.outbox
    (id, key, user_id, type, priority, envelope, context, expires_at, duplicate)
SELECT * FROM beacon.outbox_rows(CAST(CAST(%s AS text) AS json))
RETURNING duplicate"""

CANCEL = "INSERT INTO beacon.cancellation (id) VALUES (CAST(CAST(%s AS text) AS uuid)) RETURNING true"


class OutboxRow(Struct, omit_defaults=True, gc=False):
    id: str
    key: str
    user_id: str | None
    type: str
    priority: int
    envelope: bytes
    context: bytes
    expires_at: float | None = None
    broadcast: str | None = None
    """Set for a broadcast's member, which a worker admits without the outbox."""
    repeated: bool = False
    """Whether the key stands earlier in the same statement."""


def row(
    payloads: Payloads,
    key: str,
    user_id: str | None,
    type: str,
    rank: int,
    envelope: Envelope,
    packed: bytes,
    expires_at: float | None = None,
    broadcast: str | None = None,
) -> OutboxRow:
    binding = notification_row(key, user_id, type)
    sealed = payloads.seal_envelope(envelope, binding), payloads.seal_context(packed, binding)
    return OutboxRow(notification_id(key), key, user_id, type, rank, *sealed, expires_at, broadcast)


def outbox_rows(
    requests: Iterable[NotificationRequest | BroadcastRequest],
    catalog: "Catalog",
    payloads: Payloads,
    now: float,
) -> list[OutboxRow]:
    rows = []
    keys = set()
    trace = tracing.current()
    for request in requests:
        if not isinstance(request, (NotificationRequest, BroadcastRequest)):
            raise InvalidRequest(f"expected a NotificationRequest, not {type(request).__name__}")
        kind, key = catalog.require(request.type), request.idempotency_key
        extras = request.extras()
        if trace:
            extras["trace"] = trace
        packed = context.pack(request.context, extras)
        user_id, envelope = _addressed(request, kind)
        # A broadcast's source may give each user the rest.
        if kind.requires and not (envelope.audience and envelope.audience.user_ids is None):
            require_keys(request.type, kind, request.context)
        if request.expires_at:
            expires_at: float | None = request.expires_at.timestamp()
        else:
            expires_at = kind.ttl and max(now, envelope.scheduled_at or 0) + kind.ttl
        rank = RANK[request.priority_or(kind)]
        made = row(payloads, key, user_id, request.type, rank, envelope, packed, expires_at)
        made.repeated = key in keys
        keys.add(key)
        rows.append(made)
    return rows


def _addressed(
    request: NotificationRequest | BroadcastRequest, kind: "NotificationType"
) -> tuple[str | None, Envelope]:
    """The user's id, if it names one, and the envelope."""
    scheduled_at = request.scheduled_at.timestamp() if request.scheduled_at else None
    envelope = Envelope(request.channels_or(kind), None, scheduled_at)
    if isinstance(request, BroadcastRequest):
        envelope.audience = request.packed_audience()
    elif to := request.to:
        place = _text(to.locale), _text(to.timezone)
        envelope.to = Contact(to.phone, to.email, to.push_tokens or (), *place, to.notifier, to.chat)
    else:
        return request.user_id, envelope
    return None, envelope


def require_keys(type: str, kind: "NotificationType", values: Mapping[str, object]) -> None:
    if missing := [name for name in kind.requires if values.get(name) is None]:
        raise InvalidRequest(f"{type} requires the context to have {', '.join(missing)}")


def argument(rows: Sequence[OutboxRow]) -> str:
    """All the rows as one JSON text, which every driver can pass."""
    encoded = json.encode(rows)
    if len(encoded) > MAX_STATEMENT_BYTES:
        raise InvalidRequest(f"these requests pass {MAX_STATEMENT_BYTES >> 20} MB: send fewer in each call")
    return encoded.decode()


def responses(
    rows: Sequence[OutboxRow], returned: Sequence[Sequence[bool | None]]
) -> list[NotificationResponse]:
    created = Status.CREATED
    return [
        NotificationResponse(row.id, created, result[0]) for row, result in zip(rows, returned, strict=True)
    ]


def _text(value: object) -> str | None:
    return str(value) if value else None
