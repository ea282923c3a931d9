"""Hashes, ids and links made from the installation's permanent secret."""

import hmac
from hashlib import blake2b

from beacon.enums import Channel

PREFIX = "/notifications"
"""Every public path is under this."""


class Signer:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._installation = self._hash(b"installation", "", 6).hex()

    def address_hash(self, channel: Channel, address: str) -> bytes:
        """`address` is normalised."""
        return self._hash(b"address", f"{channel}:{address}", 16)

    def tally_hash(self, type: str, person: str) -> bytes:
        return self._hash(b"tally", f"{type}:{person}", 16)

    def message_id(self, delivery_id: int) -> str:
        """It begins with a mark that tells our receipts from others' on the same provider account."""
        return f"{self._installation}-{delivery_id}"

    def delivery_id(self, message_id: str) -> int | None:
        """None for an id that isn't ours."""
        installation, _, number = message_id.partition("-")
        ours = (
            installation == self._installation and number.isascii() and number.isdigit() and len(number) < 19
        )
        return int(number) if ours else None

    def unsubscribe_path(self, address_hash: bytes) -> str:
        return f"{PREFIX}/unsubscribe/{self._token(b'unsubscribe', address_hash.hex())}"

    def unsubscribed_hash(self, token: str) -> bytes | None:
        value = self._read(b"unsubscribe", token)
        return bytes.fromhex(value) if value else None

    def acknowledge_path(self, message_id: str) -> str:
        return f"{PREFIX}/ack/{self._token(b'acknowledge', message_id)}"

    def acknowledged_id(self, token: str) -> str | None:
        return self._read(b"acknowledge", token)

    def _token(self, purpose: bytes, value: str) -> str:
        return f"{value}.{self._hash(purpose, value, 16).hex()}"

    def _read(self, purpose: bytes, token: str) -> str | None:
        value = token.partition(".")[0]
        return value if token.isascii() and hmac.compare_digest(token, self._token(purpose, value)) else None

    def _hash(self, purpose: bytes, value: str, size: int) -> bytes:
        return blake2b(value.encode(), key=self._secret, person=purpose, digest_size=size).digest()
