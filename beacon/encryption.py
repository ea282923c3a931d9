"""AES-GCM under rotating keys. A sealed value is a key id, a nonce, then ciphertext and tag."""

import base64
import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from beacon.errors import Corrupt, MissingKey

KEY_ID_SIZE = 4
_HEADER_SIZE = KEY_ID_SIZE + 12


def generate_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def decode_key(text: str) -> bytes:
    try:
        key = base64.b64decode(text.strip(), altchars=b"-_", validate=True)
    except ValueError:
        key = b""
    if len(key) != 32:
        raise ValueError("a key is 32 bytes in base64; make one with `openssl rand -base64 32`")
    return key


class Keyring:
    """The first key encrypts and all decrypt. `row` binds a value to its place, so it can't be moved."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._ciphers = {
            hmac.digest(key, b"key id", "sha256")[:KEY_ID_SIZE]: AESGCM(key) for key in map(decode_key, keys)
        }
        self.key_id, self._cipher = next(iter(self._ciphers.items()))
        self.key_ids = list(self._ciphers)
        self._hash_key = hmac.digest(decode_key(keys[0]), b"fingerprint", "sha256")

    def fingerprint(self, value: bytes) -> str:
        """A keyed hash that holds until the first key changes."""
        return hmac.digest(self._hash_key, value, "sha256").hex()

    def seal(self, plain: bytes, row: bytes) -> bytes:
        nonce = os.urandom(12)
        return self.key_id + nonce + self._cipher.encrypt(nonce, plain, row)

    def open(self, sealed: bytes, row: bytes) -> bytes:
        key_id = sealed[:KEY_ID_SIZE]
        cipher = self._ciphers.get(key_id)
        if cipher is None:
            raise MissingKey(f"encryption key {key_id.hex()} is missing from encryption-keys")
        try:
            return cipher.decrypt(sealed[KEY_ID_SIZE:_HEADER_SIZE], sealed[_HEADER_SIZE:], row)
        except (InvalidTag, ValueError):
            raise Corrupt("the stored payload doesn't decrypt") from None
