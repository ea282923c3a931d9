"""What an operator is shown: the records that `beacon.admin` answers with."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from beacon.enums import Channel, Status
from beacon.records import DeliveryStatus, NotificationStatus

COUNT_LIMIT = 100_000
"""Counting stops here, so that a huge backlog is as quick to look at as a large one."""
RELAY_SILENCE = 15.0
"""A relay runs each second. After this many seconds without one, it has stalled."""


def count_text(count: int) -> str:
    """A bounded count as people read it: 1,234 or 100,000+."""
    return f"{COUNT_LIMIT:,}+" if count >= COUNT_LIMIT else f"{count:,}"


@dataclass(frozen=True, slots=True)
class Backlog:
    """Its counts stop at COUNT_LIMIT."""

    stage: str
    """A channel; `outbox`, before the relay; `routing`, before fan-out; or a hook owed to the host."""
    backlog: int
    """All that is open, including what is scheduled or waits to be retried."""
    due: int
    oldest_wait: float | None
    """Seconds since the oldest of those that no worker has begun fell due."""
    paused: bool

    @property
    def pausable(self) -> bool:
        return self.stage in tuple(Channel)


@dataclass(frozen=True, slots=True)
class Overview:
    stages: list[Backlog]
    dead_letters: int
    """Stops at COUNT_LIMIT."""
    workers: int
    relay_age: float | None
    """Seconds since a relay ran; None if none ever has."""

    @property
    def running(self) -> bool:
        return self.relay_age is not None and self.relay_age < RELAY_SILENCE


@dataclass(frozen=True, slots=True)
class Activity:
    minute: datetime
    channel: Channel | None
    status: str
    """A status that deliveries reached, or RETRIED for failed attempts that left them open."""
    count: int


@dataclass(frozen=True, slots=True)
class ProviderHealth:
    name: str
    channel: Channel
    role: str | None
    """None for one that only the workers can name: a notifier, or a provider of the host's own."""
    state: Literal["closed", "open", "probing", "throttled"]
    """`probing`: the breaker's cool-down is over, and no call has succeeded yet."""
    failures: int
    reason: str


@dataclass(frozen=True, slots=True)
class Event:
    at: datetime
    status: Status
    provider: str | None = None
    attempts: int = 0
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class DeliveryTimeline:
    delivery: DeliveryStatus
    address: str | None
    """Masked; None if it has none, or it can't be decrypted."""
    events: list[Event]
    """From the notification's creation to the present state."""
    dead_letter: bool


@dataclass(frozen=True, slots=True)
class Timeline:
    notification: NotificationStatus
    deliveries: list[DeliveryTimeline]


@dataclass(frozen=True, slots=True)
class BroadcastSummary:
    key: str
    type: str
    status: Status
    """CREATED while it pages through users, and SENT once each has a notification."""
    users: int
    created_at: datetime
    reason: str | None


@dataclass(frozen=True, slots=True)
class WatchedFile:
    name: str
    state: Literal["waiting", "applying", "done", "failed", "report"]
    """A `report` lists the problems of a file that failed, or had bad rows."""
    size: int
    modified_at: datetime
    rows: int | None = None
    """While it is being applied, how many have been."""
