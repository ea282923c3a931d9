"""Which worker is seeing to the watched folder, and what has been seen in IN/."""

import json  # unlike msgspec, it takes file names that aren't valid UTF-8

from beacon.store.database import Transaction
from beacon.watch.files.folder import Sightings

_TAKE_IF_FREE = """
UPDATE beacon.folder_turn SET holder = %(holder)s, held_until = now() + make_interval(secs => %(lease)s)
WHERE only_row IN (SELECT only_row FROM beacon.folder_turn WHERE only_row AND held_until < now() FOR UPDATE SKIP LOCKED)
RETURNING sightings, extract(epoch FROM now())::float8
"""
_HOLD_IF_HELD = """
UPDATE beacon.folder_turn
SET held_until = now() + make_interval(secs => %(seconds)s), sightings = coalesce(%(sightings)s, sightings)
WHERE only_row AND holder = %(holder)s
"""


def take_if_free(transaction: Transaction, holder: str, lease: float) -> tuple[Sightings, float] | None:
    """What the last holder saw, and the time on the database's clock."""
    taken = transaction.row(_TAKE_IF_FREE, holder=holder, lease=lease)
    return (json.loads(taken[0]), taken[1]) if taken else None


def hold_if_held(transaction: Transaction, holder: str, seconds: float, sightings: Sightings | None) -> bool:
    """Keep the turn for this long from now. Returns False if another worker has taken it."""
    seen = None if sightings is None else json.dumps(sightings)
    return bool(transaction.run(_HOLD_IF_HELD, holder=holder, seconds=seconds, sightings=seen))
