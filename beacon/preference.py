"""What the host knows about a user."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import time, tzinfo

from beacon.enums import Channel
from beacon.errors import InvalidRequest
from beacon.request import channel_list, listed, require_locale, type_name


@dataclass(slots=True)
class NotificationPreference:
    user_id: str
    email: str | None = field(default=None, repr=False)
    phone: str | None = field(default=None, repr=False)
    push_tokens: Sequence[str] = field(default=(), repr=False)
    channels: Collection[Channel | str] | None = None
    """The channels that the user has enabled; None enables all."""
    timezone: str | tzinfo | None = None
    """An IANA name, such as Africa/Lagos, a ZoneInfo or a fixed offset."""
    locale: str | None = None
    quiet_hours_start: time | None = None
    quiet_hours_end: time | None = None
    types: Mapping[str, Collection[Channel | str]] | None = None
    """For the types named, the only channels that the user wants them on."""
    chat: str | None = field(default=None, repr=False)
    """An Apprise URL."""

    def __post_init__(self) -> None:
        self.user_id = str(self.user_id)
        self.push_tokens = listed(self.push_tokens, "push_tokens") if self.push_tokens else ()
        if self.locale:
            require_locale(self.locale)
        if self.channels is not None:
            self.channels = frozenset(channel_list(self.channels))
        if self.types:
            self.types = {type_name(name): channel_list(wanted) for name, wanted in self.types.items()}
        for value in (self.quiet_hours_start, self.quiet_hours_end):
            if value is not None and not isinstance(value, time):
                raise InvalidRequest("quiet_hours_start and quiet_hours_end must be datetime.time values")

    def wants(self, type: str, channel: Channel) -> bool:
        for_type = self.types.get(type) if self.types else None
        return (self.channels is None or channel in self.channels) and (
            for_type is None or channel in for_type
        )
