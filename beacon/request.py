"""What a host asks for, and what it is told."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from uuid import UUID

from beacon.addresses import MAX_PUSH_TOKENS, normalise
from beacon.catalog import type_name
from beacon.enums import Channel, Priority, Status
from beacon.errors import InvalidRequest
from beacon.quiet_hours import find_zone

MAX_KEY_LENGTH = 255
MAX_LOCALE_LENGTH = 64

# PostgreSQL refuses NUL and lone surrogates, and that would abort the host's transaction.
_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]").search


def identifier(value: object, name: str) -> str:
    """A key or a user id as it is stored."""
    if type(value) is not str:
        if isinstance(value, bool) or not isinstance(value, str | int | UUID):
            raise InvalidRequest(f"{name} must be text, an integer or a UUID, not {type(value).__name__}")
        value = str.__str__(value) if isinstance(value, str) else str(value)
    if len(value) > MAX_KEY_LENGTH or not value.strip():
        raise InvalidRequest(f"{name} must be 1 to {MAX_KEY_LENGTH} characters long, and not blank")
    if _UNSTORABLE(value):
        raise InvalidRequest(f"{name} holds a control character or invalid Unicode")
    return value


def notification_id(key: str) -> str:
    """A UUID derived from the key, so twins have one id without asking the database."""
    digits = blake2b(key.encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def listed(values: Iterable[str] | str, name: str) -> tuple[str, ...]:
    """A lone text counts as a list of one."""
    if not isinstance(values, Iterable):
        raise InvalidRequest(f"{name} must be a list, not {type(values).__name__}")
    return (values,) if isinstance(values, str) else tuple(values)


def channel_list(channels: Collection[Channel | str] | str) -> tuple[Channel, ...]:
    return tuple(dict.fromkeys(map(Channel, listed(channels, "channels"))))


def require_locale(locale: object) -> None:
    if len(text := str(locale)) > MAX_LOCALE_LENGTH or _UNSTORABLE(text):
        raise InvalidRequest(f"locale must be a tag such as fr-CA, of at most {MAX_LOCALE_LENGTH} characters")


def require_zone(moment: object, name: str) -> None:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidRequest(f"{name} must be a datetime with a time zone, such as datetime.now(UTC)")
    if moment.year > 9000:
        raise InvalidRequest(f"{name} is too far in the future")


@dataclass(slots=True, kw_only=True)
class Recipient:
    """Addresses given directly, for someone who is not a user yet."""

    phone: str | None = field(default=None, repr=False)
    email: str | None = field(default=None, repr=False)
    push_tokens: Sequence[str] = field(default=(), repr=False)
    locale: str | None = None
    timezone: str | None = None
    notifier: str | None = None
    """For the channel `notifier`."""

    def __post_init__(self) -> None:
        self.phone = normalise(Channel.SMS, self.phone) if self.phone else None
        self.email = normalise(Channel.EMAIL, self.email) if self.email else None
        if self.push_tokens:
            tokens = listed(self.push_tokens, "push_tokens")
            if len(tokens) > MAX_PUSH_TOKENS:
                raise InvalidRequest(f"a Recipient has at most {MAX_PUSH_TOKENS} push tokens")
            self.push_tokens = tuple(normalise(Channel.PUSH, token) for token in tokens)
        elif not (self.phone or self.email or self.notifier):
            raise InvalidRequest("a Recipient needs a phone, an email or push tokens")
        if self.notifier:
            self.notifier = identifier(self.notifier, "notifier")
        if self.locale:
            require_locale(self.locale)
        if self.timezone and find_zone(str(self.timezone)) is None:
            raise InvalidRequest("timezone must be an IANA name, such as Africa/Lagos")


@dataclass(slots=True, kw_only=True)
class NotificationRequest:
    idempotency_key: str
    """One key is one notification. It is stored readable, so keep addresses and codes out of it."""
    type: str
    user_id: str | None = None
    to: Recipient | None = None
    context: Mapping[str, object] = field(default_factory=dict, repr=False)
    priority: Priority | str | None = None
    """By default, the type's."""
    channels: Collection[Channel | str] | None = None
    """By default, the type's."""
    scheduled_at: datetime | None = None

    def __post_init__(self) -> None:
        self.idempotency_key = identifier(self.idempotency_key, "idempotency_key")
        if not isinstance(self.type, str):
            raise InvalidRequest("type must be a type's name")
        self.type = type_name(self.type)
        if (self.user_id is None) == (self.to is None):
            raise InvalidRequest("give either user_id or to=Recipient(...)")
        if self.user_id is not None:
            self.user_id = identifier(self.user_id, "user_id")
        elif not isinstance(self.to, Recipient):
            raise InvalidRequest("to must be a Recipient, such as Recipient(phone=...)")
        if self.priority is not None:
            self.priority = Priority(self.priority)
        if self.channels is not None:
            self.channels = channel_list(self.channels)
        if self.scheduled_at is not None:
            require_zone(self.scheduled_at, "scheduled_at")


@dataclass(slots=True)
class NotificationResponse:
    id: str
    status: Status
    duplicate: bool | None
    """Whether this key was already visible to the transaction; None under SERIALIZABLE."""
