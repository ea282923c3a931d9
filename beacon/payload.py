"""The encrypted parts of a notification and of a delivery. Stored data: add fields only at the end."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, msgpack

from beacon import context
from beacon.encryption import Keyring
from beacon.enums import Channel


class Contact(Struct, array_like=True, omit_defaults=True, gc=False):
    """The addresses of a notification that names no user."""

    phone: str | None = None
    email: str | None = None
    push_tokens: Sequence[str] = ()
    locale: str | None = None
    timezone: str | None = None
    notifier: str | None = None
    chat: str | None = None


class Audience(Struct, array_like=True, omit_defaults=True, gc=False):
    """Whom a broadcast is for."""

    name: str | None = None
    user_ids: list[str] | None = None
    """Sorted."""
    pace: float | None = None


class Envelope(Struct, array_like=True, omit_defaults=True, gc=False):
    """What routing needs. It is sealed apart from the context, which may be large."""

    channels: tuple[Channel, ...]
    to: Contact | None = None
    scheduled_at: float | None = None
    audience: Audience | None = None


class Destination(Struct, array_like=True, omit_defaults=True, gc=False):
    """Where one delivery goes, as its user stood at `resolved_at`."""

    address: str
    resolved_at: float
    locale: str | None = None
    timezone: str | None = None
    quiet_hours: tuple[int, int] | None = None
    """Seconds after midnight."""
    siblings: tuple[int, ...] = ()
    """Checksums of all the user's addresses on this channel, where there are several."""


_encode = msgpack.Encoder().encode
_decode_envelope = msgpack.Decoder(Envelope).decode
_decode_destination = msgpack.Decoder(Destination).decode


# A sealed value is bound to its row, and a notification's two to their part as well.
ENVELOPE, CONTEXT = b"e", b"c"


def delivery_row(delivery_id: int) -> bytes:
    return b"d%d" % delivery_id


def inbox_row(delivery_id: int, user_id: str) -> bytes:
    return f"i{delivery_id}\0{user_id}".encode()


def notification_row(key: str, user_id: str | None, type: str) -> bytes:
    return f"{key}\0{user_id or ''}\0{type}".encode()


class Payloads:
    """Seals each part against the row that it belongs to."""

    def __init__(self, keyring: Keyring) -> None:
        self.keyring = keyring

    def seal_envelope(self, envelope: Envelope, row: bytes) -> bytes:
        return self.keyring.seal(_encode(envelope), ENVELOPE + row)

    def open_envelope(self, sealed: bytes, row: bytes) -> Envelope:
        return _decode_envelope(self.keyring.open(sealed, ENVELOPE + row))

    def seal_context(self, packed: bytes, row: bytes) -> bytes:
        return self.keyring.seal(packed, CONTEXT + row)

    def open_context(self, sealed: bytes, row: bytes) -> dict[str, Any]:
        return context.unpack(self.keyring.open(sealed, CONTEXT + row))

    def seal_destination(self, destination: Destination, delivery_id: int) -> bytes:
        return self.keyring.seal(_encode(destination), delivery_row(delivery_id))

    def open_destination(self, sealed: bytes, delivery_id: int) -> Destination:
        return _decode_destination(self.keyring.open(sealed, delivery_row(delivery_id)))
