"""What a provider is given, and what it answers."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from beacon.enums import Channel, Priority


class Attachment(Struct, array_like=True, frozen=True, gc=False):
    filename: str
    content: bytes
    content_type: str = "application/octet-stream"

    def __repr__(self) -> str:
        return f"Attachment({len(self.content)} bytes)"


class Message(Struct, gc=False):
    """One delivery, rendered and ready to send."""

    id: str
    """The same on every attempt and unique among installations; letters, digits and dashes only."""
    channel: Channel
    to: str
    """An E.164 number, a lower-case email address or a push token."""
    text: str
    """May be empty for an email that has `html`."""
    subject: str = ""
    """An email's subject or a push's title, on one line."""
    html: str = ""
    type: str = ""
    priority: Priority = Priority.MEDIUM
    headers: Mapping[str, str] | None = None
    """Further headers of an email."""
    data: Mapping[str, str] | None = None
    """The data of a push, for the app."""
    expires_at: float | None = None
    """Seconds since the epoch."""
    reply_to: str | None = None
    attachments: Sequence[Attachment] = ()
    sender: str | None = None
    """The type's own email address, number or SMS sender id, in place of the provider's."""
    sender_name: str | None = None
    track_clicks: bool = True
    trace: Mapping[str, str] | None = None
    """The W3C trace context of the call to `send`."""

    def __repr__(self) -> str:
        return f"Message(id={self.id!r}, channel={self.channel.value!r}, type={self.type!r})"

    def joined(self) -> "Message":
        """With its text in place, for a host's code, which may copy, change or serialise it."""
        return self


class Pieces(Struct, frozen=True, gc=False):
    """A text that is not yet joined: a template's own words, and the value between each two of them."""

    pieces: tuple[str, ...] = ("",)
    values: Sequence[str] = ()

    def is_empty(self) -> bool:
        return not (any(self.pieces) or any(self.values))

    def join(self) -> str:
        if not self.values:
            return self.pieces[0]
        parts = [""] * (2 * len(self.pieces) - 1)
        parts[::2], parts[1::2] = self.pieces, self.values
        return "".join(parts)


class Draft(Message, gc=False):
    """An email whose text and HTML are joined only when they are read. In a batch they never are."""

    bodies: tuple[Pieces, Pieces] = (Pieces(), Pieces())

    @property  # type: ignore[misc]
    def text(self) -> str:  # type: ignore[override]
        return self.bodies[0].join()

    @property  # type: ignore[misc]
    def html(self) -> str:  # type: ignore[override]
        return self.bodies[1].join()

    def joined(self) -> Message:
        return Message(*[getattr(self, name) for name in Message.__struct_fields__])


class Verdict(StrEnum):
    """What a provider's answer means for the delivery."""

    SENT = "sent"
    """The provider took it."""
    BAD_ADDRESS = "bad address"
    """The address is dead: never send to it again."""
    OPTED_OUT = "opted out"
    """The person told the provider to stop: never send to it again, by any provider."""
    REJECTED = "rejected"
    """This message is refused, and would be again."""
    ACCOUNT = "account"
    """Our credentials, credit or sender are at fault, for every message."""
    NO_ROUTE = "no route"
    """Our account can't reach this one destination; it works for others."""
    THROTTLED = "throttled"
    """Not taken; slow down."""
    TRANSIENT = "transient"
    """Not taken; it may work later."""
    UNKNOWN = "unknown"
    """It may have been taken."""


class Outcome(Struct, array_like=True, gc=False):
    """A provider's answer to one attempt."""

    verdict: Verdict
    reason: str = ""
    """Stored and logged as it is, so codes and fixed phrases only: providers' texts quote addresses."""
    message_id: str | None = None
    """The provider's own id for the message."""
    retry_after: float | None = None
    """Seconds to wait, where the provider said."""
