"""Notification types: the built-in ones, and how a host's are added to them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from beacon.addresses import normalise
from beacon.enums import Channel, Priority
from beacon.errors import InvalidRequest
from beacon.options import Options, Seconds

if TYPE_CHECKING:
    from beacon.ports import NotificationTypeRegistry


class Cap(Options):
    count: Annotated[int, Field(ge=1, le=1000)]
    per: Seconds


class Digest(Options):
    window: Seconds
    max: Annotated[int, Field(ge=2, le=1000)] = 100
    """The most notifications in one; the next begins another."""


class Escalate(Options):
    after: Seconds


class Sender(Options):
    email: Annotated[str, AfterValidator(partial(normalise, Channel.EMAIL))] | None = None
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$")] | None = None
    sms: Annotated[str, Field(pattern=r"^[+\w .-]{1,34}$")] | None = None


class NotificationType(Options):
    priority: Priority = Priority.MEDIUM
    channels: tuple[Channel, ...] = (Channel.EMAIL, Channel.PUSH)
    transactional: bool | None = None
    """If not, its email carries an unsubscribe link, and respects it. By default, all but LOW are."""
    mandatory: bool = False
    """It ignores the user's choice of channels, and complaints; never STOP or a bounce."""
    requires: tuple[str, ...] = ()
    """Context keys that `send` insists on."""
    ttl: Seconds | None = None
    cap: Cap | None = None
    digest: Digest | None = None
    escalate: Escalate | None = None
    sender: Sender | None = None
    track_clicks: bool = True

    @property
    def is_transactional(self) -> bool:
        return self.priority is not Priority.LOW if self.transactional is None else self.transactional


ITEM_MATCH = "ITEM_MATCH"

_ALERT = {"priority": "high", "channels": ["push", "email", "sms"]}
_RECORD = {"priority": "medium", "channels": ["email", "push"]}
_MARKETING = {"priority": "low", "channels": ["push", "email"], "transactional": False}
_BUILT_IN: dict[str, Mapping[str, object]] = {
    "OTP": {"priority": "high", "channels": ["sms", "push"], "ttl": "10m"},
    "SECURITY_ALERT": _ALERT,
    "PAYMENT_FAILED": _ALERT,
    "SYSTEM_ALERT": _ALERT,
    "PAYMENT_RECEIPT": _RECORD,
    "ORDER_CONFIRMATION": _RECORD,
    ITEM_MATCH: {"priority": "medium", "channels": ["email", "push", "sms"]},
    "PROMO": _MARKETING,
    "ENGAGEMENT": _MARKETING,
}


class Catalog:
    """The host's registry, then the configured types, then the built-in ones."""

    def __init__(
        self, configured: Mapping[str, NotificationType], registry: "NotificationTypeRegistry | None" = None
    ) -> None:
        self._registry = registry
        self.types = {name: NotificationType.read(values) for name, values in _BUILT_IN.items()}
        for name, kind in configured.items():
            changes = {key: getattr(kind, key) for key in kind.model_fields_set}
            self.types[name] = self.types.get(name, kind).model_copy(update=changes)

    def get(self, name: str) -> NotificationType | None:
        return (self._registry.get(name) if self._registry else None) or self.types.get(name)

    def require(self, name: str) -> NotificationType:
        kind = self.get(name)
        if kind is None:
            raise InvalidRequest(f"unknown type {name}: add it under `types`, or use {', '.join(self.types)}")
        return kind
