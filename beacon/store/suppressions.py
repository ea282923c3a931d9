"""The suppression list, by address hash."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from beacon.enums import Channel
from beacon.suppression import Cause, Suppression

if TYPE_CHECKING:
    from beacon.store.database import Transaction

_ADD = """
INSERT INTO beacon.suppression (address, cause, channel)
SELECT address, cause, %(channel)s FROM unnest(%(addresses)s::bytea[], %(causes)s::text[]) AS new(address, cause)
ON CONFLICT DO NOTHING
"""
_REMOVE = "DELETE FROM beacon.suppression WHERE address = %(address)s AND cause = coalesce(%(cause)s, cause)"
_LOOK_UP = "SELECT channel, cause, created_at FROM beacon.suppression WHERE address = %(address)s ORDER BY 3"
# The hashes come end to end in one value, which is far quicker to pass than an array.
_CAUSES = """
SELECT address, cause FROM beacon.suppression WHERE address = ANY(ARRAY(
    SELECT substring(%(hashes)s::bytea FROM place FOR 16) FROM generate_series(1, %(size)s::integer, 16) AS place))
"""


def add(transaction: "Transaction", channel: Channel, entries: Iterable[tuple[bytes, Cause]]) -> int:
    ordered = sorted(set(entries))  # so that two writers can't deadlock
    addresses, causes = [address for address, _ in ordered], [cause.value for _, cause in ordered]
    return transaction.run(_ADD, channel=channel.value, addresses=addresses, causes=causes) if ordered else 0


def remove(transaction: "Transaction", address: bytes, cause: Cause | None) -> int:
    return transaction.run(_REMOVE, address=address, cause=cause and cause.value)


def look_up(transaction: "Transaction", address: bytes) -> list[Suppression]:
    rows = transaction.rows(_LOOK_UP, address=address)
    return [Suppression(Channel(channel), Cause(cause), at) for channel, cause, at in rows]


def causes(transaction: "Transaction", addresses: Collection[bytes]) -> dict[bytes, list[Cause]]:
    found = defaultdict(list)
    for address, cause in transaction.rows(_CAUSES, hashes=b"".join(addresses), size=16 * len(addresses)):
        found[address].append(Cause(cause))
    return dict(found)
