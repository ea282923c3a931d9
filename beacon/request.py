"""What a host asks for, and what it is told."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, cast
from uuid import UUID

from beacon.addresses import MAX_PUSH_TOKENS, normalise
from beacon.enums import Channel, Priority, Status
from beacon.errors import InvalidRequest
from beacon.message import Attachment
from beacon.quiet_hours import find_zone

if TYPE_CHECKING:
    from beacon.catalog import NotificationType

MAX_KEY_LENGTH = 255
MAX_ATTACHMENTS = 20
MAX_ATTACHMENT_BYTES = 10 * 1024 * 1024
MAX_DATA_BYTES = 3000
DIGEST_PREFIX = "beacon:digest:"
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


@lru_cache(maxsize=1024)
def type_name(name: str) -> str:
    """A type's name in upper case. It also names a template file, so it can hold no path."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name.strip()):
        raise InvalidRequest("type must be 1 to 64 letters, digits, dashes and underscores")
    return name.strip().upper()


def notification_id(key: str) -> str:
    """A UUID derived from the key, so twins have one id without asking the database."""
    digits = blake2b(key.encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def listed(values: Iterable[str] | str, name: str) -> tuple[str, ...]:
    """A lone text counts as a list of one."""
    if isinstance(values, str):
        return (values,)
    if not hasattr(values, "__iter__"):
        raise InvalidRequest(f"{name} must be a list, not {type(values).__name__}")
    return tuple(values)


def channel_list(channels: Collection[Channel | str] | str) -> tuple[Channel, ...]:
    names = listed(channels, "channels")
    try:
        return _channels(names)
    except TypeError:  # not hashable
        raise InvalidRequest("channels must be a list of channels' names") from None


@lru_cache(maxsize=1024)
def _channels(names: tuple[str, ...]) -> tuple[Channel, ...]:
    return tuple(dict.fromkeys(map(Channel, names)))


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
    chat: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.phone = normalise(Channel.SMS, self.phone) if self.phone else None
        self.email = normalise(Channel.EMAIL, self.email) if self.email else None
        if self.push_tokens:
            tokens = listed(self.push_tokens, "push_tokens")
            if len(tokens) > MAX_PUSH_TOKENS:
                raise InvalidRequest(f"a Recipient has at most {MAX_PUSH_TOKENS} push tokens")
            self.push_tokens = tuple(normalise(Channel.PUSH, token) for token in tokens)
        elif not (self.phone or self.email or self.notifier or self.chat):
            raise InvalidRequest("a Recipient needs a phone, an email, push tokens or a chat URL")
        self.chat = normalise(Channel.CHAT, self.chat) if self.chat else None
        if self.notifier:
            self.notifier = identifier(self.notifier, "notifier")
        if self.locale:
            require_locale(self.locale)
        if self.timezone and find_zone(str(self.timezone)) is None:
            raise InvalidRequest("timezone must be an IANA name, such as Africa/Lagos")


@dataclass(slots=True, kw_only=True)
class Request:
    """What a notification and a broadcast have in common."""

    idempotency_key: str
    """One key is one notification. It is stored readable, so keep addresses and codes out of it."""
    type: str
    context: Mapping[str, object] = field(default_factory=dict, repr=False)
    priority: Priority | str | None = None
    """By default, the type's."""
    channels: Collection[Channel | str] | None = None
    """By default, the type's."""
    scheduled_at: datetime | None = None
    expires_at: datetime | None = None
    """By default, the type's `ttl` after it falls due."""
    reply_to: str | None = field(default=None, repr=False)
    attachments: Sequence[Attachment] = ()
    data: Mapping[str, str] | None = field(default=None, repr=False)
    """For the app that gets a push, or shows the inbox."""

    def __post_init__(self) -> None:
        self.idempotency_key = identifier(self.idempotency_key, "idempotency_key")
        if self.idempotency_key.startswith(DIGEST_PREFIX):
            raise InvalidRequest(f"keys that begin with {DIGEST_PREFIX} are Beacon's own")
        if not isinstance(self.type, str):
            raise InvalidRequest("type must be a type's name")
        self.type = type_name(self.type)
        if self.priority is not None:
            self.priority = Priority(self.priority)
        if self.channels is not None:
            self.channels = channel_list(self.channels)
        if self.scheduled_at is not None:
            require_zone(self.scheduled_at, "scheduled_at")
        if self.expires_at is not None:
            require_zone(self.expires_at, "expires_at")
            if self.scheduled_at and self.expires_at <= self.scheduled_at:
                raise InvalidRequest("expires_at must be after scheduled_at")

    def priority_or(self, kind: "NotificationType") -> Priority:
        return cast("Priority | None", self.priority) or kind.priority

    def channels_or(self, kind: "NotificationType") -> tuple[Channel, ...]:
        return kind.channels if self.channels is None else cast("tuple[Channel, ...]", self.channels)

    def extras(self) -> dict[str, object]:
        """What goes into the message besides its text."""
        extras: dict[str, object] = {}
        if self.reply_to:
            extras["reply_to"] = normalise(Channel.EMAIL, self.reply_to)
        if self.attachments:
            extras["attachments"] = _attachments(self.attachments)
        if self.data:
            extras["data"] = _data(self.data)
        return extras


def _attachments(attachments: Sequence[Attachment]) -> list[Attachment]:
    if not isinstance(attachments, Sequence) or len(attachments) > MAX_ATTACHMENTS:
        raise InvalidRequest(f"attachments must be a list of at most {MAX_ATTACHMENTS}")
    for each in attachments:
        if not isinstance(each, Attachment) or not isinstance(each.content, bytes) or not each.content:
            raise InvalidRequest("each attachment must be an Attachment, with its content as bytes")
        if not isinstance(each.filename, str):
            raise InvalidRequest("an attachment's filename must be text")
        identifier(each.filename, "an attachment's filename")
        if not re.fullmatch(r"[\w.+-]+/[\w.+-]+", str(each.content_type), re.ASCII):
            raise InvalidRequest("an attachment's content_type must be like application/pdf")
    if sum(len(each.content) for each in attachments) > MAX_ATTACHMENT_BYTES:
        raise InvalidRequest(f"attachments may hold {MAX_ATTACHMENT_BYTES >> 20} MiB in all")
    return list(attachments)


def _data(data: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(data, Mapping) or not all(type(part) is str for pair in data.items() for part in pair):
        raise InvalidRequest("data must map text to text")
    if reserved := [key for key in data if re.match(r"beacon_|google|gcm|from$|message_type$", key)]:
        raise InvalidRequest(f"data can't have the key {reserved[0]!r}, which Beacon or Firebase keeps")
    try:
        size = sum(len(part.encode()) for pair in data.items() for part in pair)
    except UnicodeEncodeError:
        raise InvalidRequest("data holds text that is not valid Unicode") from None
    if size > MAX_DATA_BYTES:
        raise InvalidRequest(f"data may hold {MAX_DATA_BYTES:,} bytes")
    return dict(data)


@dataclass(slots=True, kw_only=True)
class NotificationRequest(Request):
    user_id: str | None = None
    to: Recipient | None = None

    def __post_init__(self) -> None:
        Request.__post_init__(self)
        if (self.user_id is None) == (self.to is None):
            raise InvalidRequest("give either user_id or to=Recipient(...)")
        if self.user_id is not None:
            self.user_id = identifier(self.user_id, "user_id")
        elif not isinstance(self.to, Recipient):
            raise InvalidRequest("to must be a Recipient, such as Recipient(phone=...)")


@dataclass(slots=True)
class NotificationResponse:
    id: str
    status: Status
    duplicate: bool | None
    """Whether this key was already visible to the transaction; None under SERIALIZABLE."""
