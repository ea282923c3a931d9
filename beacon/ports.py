"""What a host can plug in. Each is named in the settings as `module:object`, a class or an instance."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from beacon.catalog import NotificationType
from beacon.enums import Channel
from beacon.preference import NotificationPreference
from beacon.templates import Renderer


class UserPreferenceResolver(Protocol):
    """It may also have `resolve_all(user_ids) -> Iterable[NotificationPreference]`, used when present."""

    def resolve(self, user_id: str) -> NotificationPreference | None: ...


class UserBatchSource(Protocol):
    def page(
        self, audience: str | None, after: str | None, limit: int
    ) -> Iterable[str | int | tuple[str | int, Mapping[str, object]]]:
        """Up to `limit` user ids that follow `after` in a fixed order, each alone or with its own context.

        `audience` is None for all users, and `after` is None at the start.
        """


class TemplateResolver(Protocol):
    def resolve(self, type: str, channel: Channel, locale: str | None) -> Renderer | None:
        """Asked once a batch. `beacon.Template` is a ready renderer."""


class NotificationTypeRegistry(Protocol):
    def get(self, name: str) -> NotificationType | None:
        """`name` is in upper case. `send` calls this, so it must not do I/O."""


class Marks(NamedTuple):
    values: Mapping[str, str]
    """Each claimed key, with its recorded outcome or ""."""
    complete: bool
    """False if the store may have lost marks since the lease was opened."""


class DedupStore(Protocol):
    """Marks, kept by lease, that say which provider calls began and how they ended.

    Every method raises ConnectionError when the store can't be reached.
    """

    def open(self, lease: str) -> None:
        """Begin keeping marks for a lease. Changes nothing if it is already open or fenced."""

    def claim(self, lease: str, keys: Sequence[str]) -> bool:
        """Set all the keys if none is set, and the lease is open and not fenced; else set none."""

    def record(self, lease: str, outcomes: Mapping[str, str]) -> None: ...

    def fence(self, lease: str) -> Marks:
        """Refuse all later claims, and return the marks."""

    def close(self, lease: str) -> None:
        """Forget the lease; later claims are refused."""


class QueueBackend(Protocol):
    """Hands short messages to workers. It may lose, repeat or reorder them: PostgreSQL owns the work.

    `receive` runs on a thread of its own, beside `publish`. Both raise ConnectionError when the queue is down.
    """

    def publish(self, message: str) -> None: ...

    def receive(self, seconds: float) -> Sequence[str]:
        """Wait up to `seconds` for messages, and acknowledge those returned."""

    def close(self) -> None: ...
