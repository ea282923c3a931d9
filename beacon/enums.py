"""Channels, priorities and statuses."""

from enum import StrEnum
from typing import Self

from beacon.errors import InvalidRequest


class AnyCase(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self:
        for member in cls:
            if isinstance(value, str) and value.strip().upper().replace("-", "_") == member.name:
                return member
        raise InvalidRequest(f"{value!r} is not a {cls.__name__.lower()}: use one of {', '.join(cls)}")


class Channel(AnyCase):
    SMS = "sms"
    EMAIL = "email"
    PUSH = "push"
    INBOX = "inbox"
    CHAT = "chat"
    NOTIFIER = "notifier"
    """A destination for watched items' matches, named in the settings."""


class Priority(AnyCase):
    HIGH = "HIGH"
    MEDIUM = "MEDIUM"
    LOW = "LOW"


class Status(AnyCase):
    CREATED = "CREATED"
    QUEUED = "QUEUED"
    SENT = "SENT"
    DELIVERED = "DELIVERED"
    BOUNCED = "BOUNCED"
    FAILED = "FAILED"
    SUPPRESSED = "SUPPRESSED"
    CANCELLED = "CANCELLED"
    EXPIRED = "EXPIRED"


# The database stores a priority as its place in this order, so that an index reads HIGH first.
PRIORITIES = tuple(Priority)
RANK = {priority: rank for rank, priority in enumerate(PRIORITIES)}
