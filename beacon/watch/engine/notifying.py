"""A match is a notification, written in the transaction that stores its row."""

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import json

from beacon.catalog import ITEM_MATCH
from beacon.context import MAX_BYTES
from beacon.enums import Channel
from beacon.request import NotificationRequest, Recipient, notification_id
from beacon.watch.rules.applied import Match

if TYPE_CHECKING:
    from beacon.client import Beacon
    from beacon.store.database import Transaction

_PER_STATEMENT = 500
_MAX_ATTRIBUTES_BYTES = MAX_BYTES // 2


def notify(beacon: "Beacon", transaction: "Transaction", by_file: Mapping[str, list[Match]]) -> None:
    requests = (_request(beacon, file_id, match) for file_id, matches in by_file.items() for match in matches)
    while part := list(islice(requests, _PER_STATEMENT)):
        beacon.send_many(transaction.connection, part)


def _request(beacon: "Beacon", file_id: str, match: Match) -> NotificationRequest:
    subscription = match.subscription
    whole = len(json.encode(match.attributes)) <= _MAX_ATTRIBUTES_BYTES
    context = {
        "item": match.item,
        "attribute": match.attribute,
        "value": match.value,
        "previous": match.previous,
        "attributes": match.attributes if whole else None,
    }
    name = subscription.id if len(subscription.id) <= 100 else notification_id(subscription.id)
    key = f"match:{file_id}:{match.line}:{name}"
    if subscription.user_id is None:
        to = Recipient(notifier=subscription.notifier)
        return NotificationRequest(
            idempotency_key=key, type=ITEM_MATCH, to=to, channels=(Channel.NOTIFIER,), context=context
        )
    # A type that has left the settings, or asks for more than a match has, must not stop the file.
    known = subscription.type and beacon.catalog.get(subscription.type.upper())
    usable = known and all(context.get(name) is not None for name in known.requires)
    type = subscription.type if subscription.type and usable else ITEM_MATCH
    return NotificationRequest(idempotency_key=key, type=type, user_id=subscription.user_id, context=context)
