"""What the workers know of each other, and the secret that they share."""

import os

from beacon.encryption import Keyring
from beacon.store.database import Transaction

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

_SECRET = "SELECT wrapped FROM beacon.secret"
_ADD_SECRET_IF_NONE = "INSERT INTO beacon.secret (wrapped) VALUES (%(wrapped)s) ON CONFLICT DO NOTHING"
_REWRAP_SECRET = "UPDATE beacon.secret SET wrapped = %(wrapped)s"


def check_in(transaction: Transaction, name: str, slots: int) -> None:
    transaction.run(_CHECK_IN, name=name, slots=slots)


def next_turn(transaction: Transaction) -> tuple[int, int]:
    """This relay's turn, and the slots of all live workers."""
    turn, slots = transaction.row(_NEXT_TURN)
    return turn, slots or 0


def secret(transaction: Transaction, keyring: Keyring) -> bytes:
    """Made on first use. It follows the first key, so that older keys can be retired."""
    if not transaction.row(_SECRET):
        transaction.run(_ADD_SECRET_IF_NONE, wrapped=keyring.seal(os.urandom(32), b"secret"))
    (wrapped,) = transaction.row(_SECRET)
    plain = keyring.open(wrapped, b"secret")
    if not wrapped.startswith(keyring.key_id):
        transaction.run(_REWRAP_SECRET, wrapped=keyring.seal(plain, b"secret"))
    return plain
