"""A broadcast's turn: give one page of its users a notification each, and come back for the next."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from beacon import context, outbox, routing
from beacon.broadcast import PAGE, BroadcastPreview, BroadcastRequest, Member, member_key, page
from beacon.catalog import NotificationType
from beacon.composing import Composer
from beacon.enums import Status
from beacon.errors import InvalidRequest
from beacon.lanes import ROUTING, Lane
from beacon.payload import Audience, Envelope
from beacon.pipeline.conflicts import keep_conflicts
from beacon.pipeline.host import Host, time_limit
from beacon.pipeline.turn import Turn
from beacon.request import notification_id
from beacon.routing import Undeliverable
from beacon.settlement import Delivery, Settlement
from beacon.signing import Signer
from beacon.store import admission, broadcasts, queue
from beacon.store.database import Transaction

if TYPE_CHECKING:
    from beacon.client import Beacon

_PAGE_BYTES = 8 * 1024 * 1024


def next_page(
    turn: Turn, row: Delivery, envelope: Envelope, audience: Audience
) -> Callable[[Transaction], None]:
    """Returns the write that belongs in the turn's settlement, so a crash neither skips nor repeats a page."""
    runtime, id = turn.runtime, notification_id(row.key)
    with runtime.database.transaction() as transaction:
        sealed, after = broadcasts.place(transaction, row.id // 1000)
    shared = runtime.payloads.open_context(sealed, row.row)
    extras = shared.pop(context.EXTRAS, None)
    limit = max(
        1, min(PAGE, _PAGE_BYTES // len(sealed), math.ceil(audience.pace / 4) if audience.pace else PAGE)
    )
    members = _page(runtime.host, audience, after, limit, runtime.settings.lease / 6)
    if not members:
        turn.settlements.append(Settlement(row.id, Status.SENT, "every user has a notification"))
        return lambda _: None
    plain, to_user = context.pack(shared, extras), Envelope(envelope.channels)
    rows, kind, size = [], turn.kind(row), 0
    for user_id, own in members:
        try:
            values = _values(row.type, kind, shared, own)
            packed = context.pack(values, extras) if own else plain
        except InvalidRequest as error:  # it fails alone, as a dead letter
            packed = context.pack({}, {"problem": str(error)})
        key = member_key(row.key, user_id)
        rows.append(
            outbox.row(
                runtime.payloads, key, user_id, row.type, row.rank, to_user, packed, row.expires_at, id
            )
        )
        if (size := size + len(packed)) > _PAGE_BYTES:  # the rest begin the next page
            break
    members, now = members[: len(rows)], turn.now
    due_at = max(now, turn.lease.now + len(members) / audience.pace) if audience.pace else now
    turn.settlements.append(
        Settlement(
            row.id, None, "paging", due_at=due_at, attempts=-row.attempts, crashes=-row.crashes, since=now
        )
    )

    def write(transaction: Transaction) -> None:
        ids, twins = admission.admit(transaction, rows)
        keep_conflicts(transaction, runtime.payloads, twins)
        queue.add_due(transaction, Lane(ROUTING, row.rank), ids)
        broadcasts.move_on(transaction, id, len(members), members[-1][0])

    return write


def preview(beacon: "Beacon", request: BroadcastRequest, samples: int) -> BroadcastPreview:
    """Count the audience, and render what its first users would get. Nothing is written or sent."""
    if not isinstance(request, BroadcastRequest):
        raise InvalidRequest(f"expected a BroadcastRequest, not {type(request).__name__}")
    if not isinstance(samples, int) or not 0 <= samples <= PAGE:
        raise InvalidRequest(f"samples must be from 0 to {PAGE}")
    host, audience = Host(beacon.settings, beacon.folder), request.packed_audience()
    kind = beacon.catalog.require(request.type)
    first: list[Member] = []
    users, after = 0, None
    while members := _page(host, audience, after, PAGE, 60):
        first += members[: samples - len(first)]
        users, after = users + len(members), members[-1][0]
    resolved = host.resolve([user_id for user_id, _ in first])
    messages = []
    for user_id, own in first:
        if isinstance(user := resolved.get(user_id), str):
            raise InvalidRequest(f"can't preview user {user_id!r}: {user}")
        try:
            routes = routing.fan_out(
                request.channels_or(kind), user, beacon.settings.channels, 0, request.type, kind
            )
        except Undeliverable:
            continue
        for channel, to in routes:
            composer = Composer(host.templates, channel, Signer(b"preview"), beacon.settings.public_url)
            values = context.unpack(
                context.pack(_values(request.type, kind, request.context, own), request.extras())
            )
            try:
                if not isinstance(to, Undeliverable):
                    with host.context():
                        made = composer.compose(0, request.type, kind, request.priority_or(kind), to, values)
                    messages.append(made.joined())
            except Undeliverable as why:
                raise InvalidRequest(f"can't preview user {user_id!r}: {why.reason}") from None
    return BroadcastPreview(users, messages)


def _values(
    type: str, kind: NotificationType, shared: Mapping[str, object], own: object
) -> Mapping[str, object]:
    """One user's context: their own over the broadcast's."""
    if own is not None and not isinstance(own, Mapping):
        raise InvalidRequest(f"a user's context must be a mapping, not {own.__class__.__name__}")
    values = {**shared, **own} if own else shared
    outbox.require_keys(type, kind, values)
    return values


def _page(host: Host, audience: Audience, after: str | None, limit: int, seconds: float) -> list[Member]:
    with host.context(), time_limit(seconds):
        return page(audience, host.user_source, after, limit)
