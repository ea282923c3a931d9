"""What Beacon reports about notifications."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from beacon.enums import Channel, Priority, Status

# Open work first, then the best ending.
_PRECEDENCE = (
    Status.QUEUED,
    Status.CREATED,
    Status.DELIVERED,
    Status.SENT,
    Status.BOUNCED,
    Status.FAILED,
    Status.EXPIRED,
    Status.CANCELLED,
    Status.SUPPRESSED,
)


def overall(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_PRECEDENCE.index, default=Status.CREATED)


@dataclass(frozen=True, slots=True)
class DeliveryStatus:
    id: int
    channel: Channel | None
    """None stands for the whole notification, when it is waiting for fan-out or ended without one."""
    status: Status
    provider: str | None
    attempts: int
    due_at: datetime | None
    """When it is next tried; None once it has ended."""
    reason: str | None
    provider_message_id: str | None
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class NotificationStatus:
    id: str
    key: str
    status: Status
    type: str
    user_id: str | None
    priority: Priority
    created_at: datetime
    deliveries: list[DeliveryStatus]
    cancelled_at: datetime | None = None
    too_late: Sequence[Channel] = ()
    """The channels that it went on in spite of being cancelled."""


@dataclass(frozen=True, slots=True)
class DeadLetter:
    id: int
    """The delivery's id, which `replay` takes."""
    key: str
    type: str
    user_id: str | None
    channel: Channel | None
    provider: str | None
    attempts: int
    reason: str
    failed_at: datetime


@dataclass(frozen=True, slots=True)
class StatusChange:
    """A delivery that has ended, or moved on since, as it stands when the status hook is called."""

    id: int
    key: str
    type: str
    user_id: str | None
    channel: Channel | None
    status: Status
    provider: str | None
    reason: str | None
    at: datetime
