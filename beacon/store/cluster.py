"""What the workers know of each other, and the secret that they share."""

import os

from beacon.encryption import Keyring
from beacon.errors import MissingKey
from beacon.store.database import Transaction

SECRET_BINDING = b"secret"

_CHECK_IN = """
INSERT INTO beacon.worker (name, slots, seen_at) VALUES (%(name)s, %(slots)s, now())
ON CONFLICT (name) DO UPDATE SET slots = excluded.slots, seen_at = excluded.seen_at
"""

# Workers check in as ticks reach them, in turn, so the more there are the longer each may be silent.
_NEXT_TURN = """
WITH gone AS (
    DELETE FROM beacon.worker
    WHERE seen_at < now() - make_interval(secs => 8 + 2 * (SELECT count(*) FROM beacon.worker))
)
SELECT nextval('beacon.relay_turn'), (SELECT sum(slots) FROM beacon.worker)
"""

_RELAY_RAN = """
INSERT INTO beacon.relay_seen (at, status_hook) VALUES (now(), %(status_hook)s)
ON CONFLICT (only_row) DO UPDATE SET at = excluded.at, status_hook = excluded.status_hook
RETURNING handover, date_part('epoch', now())
"""
_HAND_OVER = "UPDATE beacon.relay_seen SET handover = %(handover)s"

_SECRET = "SELECT wrapped FROM beacon.secret"
_ADD_SECRET_IF_NONE = "INSERT INTO beacon.secret (wrapped) VALUES (%(wrapped)s) ON CONFLICT DO NOTHING"
_REWRAP_SECRET = "UPDATE beacon.secret SET wrapped = %(wrapped)s"
_SENDERS_USE = "SELECT beacon.senders_use(%(key_ids)s::bytea[])"


def check_in(transaction: Transaction, name: str, slots: int) -> None:
    transaction.run(_CHECK_IN, name=name, slots=slots)


def next_turn(transaction: Transaction) -> tuple[int, int]:
    """This relay's turn, and the slots of all live workers."""
    turn, slots = transaction.row(_NEXT_TURN)
    return turn, slots or 0


def wrapped_secret(transaction: Transaction) -> bytes | None:
    found: tuple[bytes] | None = transaction.row(_SECRET)
    return found[0] if found else None


def relay_ran(transaction: Transaction, *, status_hook: bool) -> tuple[bytes | None, float]:
    """Returns what an earlier relay handed over, and the time."""
    handover, now = transaction.row(_RELAY_RAN, status_hook=status_hook)
    return handover, now


def hand_over(transaction: Transaction, handover: bytes) -> None:
    transaction.run(_HAND_OVER, handover=handover)


def secret(transaction: Transaction, keyring: Keyring, *, is_worker: bool = False) -> bytes:
    """Made on first use. Workers keep it under their first key, so that older keys can be retired."""
    if not transaction.row(_SECRET):
        _make_secret(transaction, keyring, is_worker=is_worker)
    (wrapped,) = transaction.row(_SECRET)
    plain = keyring.open(wrapped, SECRET_BINDING)
    if is_worker and not wrapped.startswith(keyring.key_id):
        transaction.run(_REWRAP_SECRET, wrapped=keyring.seal(plain, SECRET_BINDING))
    return plain


def _make_secret(transaction: Transaction, keyring: Keyring, *, is_worker: bool) -> None:
    """Under a wrong key it would lock the right one out, and only a notification shows which is right.

    A worker has no use for it before there is one. Others may: suppressions can be added first.
    """
    (shared,) = transaction.row(_SENDERS_USE, key_ids=keyring.key_ids)
    if shared is False or (shared is None and is_worker):
        raise MissingKey("the key that notifications are sent with is missing from encryption-keys")
    transaction.run(_ADD_SECRET_IF_NONE, wrapped=keyring.seal(os.urandom(32), SECRET_BINDING))
