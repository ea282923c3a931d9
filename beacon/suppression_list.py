"""`beacon.suppressions`: the addresses that get nothing more."""

import re
from typing import TYPE_CHECKING

from beacon.addresses import normalise
from beacon.enums import Channel
from beacon.store import suppressions
from beacon.suppression import Cause, Suppression

if TYPE_CHECKING:
    from beacon.client import Beacon


class SuppressionList:
    """An address may be spelt in any usual way. Its channel is told from its form, unless it is given."""

    def __init__(self, beacon: "Beacon") -> None:
        self._beacon = beacon

    def add(
        self, address: str, channel: Channel | str | None = None, cause: Cause | str = Cause.MANUAL
    ) -> bool:
        """Returns False if it was already suppressed for this cause."""
        return self._add(*self._hash(address, channel), Cause(cause))

    def remove(
        self, address: str, channel: Channel | str | None = None, cause: Cause | str | None = None
    ) -> bool:
        """Lift one cause, or all of them. Returns False if there was none."""
        _, address_hash = self._hash(address, channel)
        with self._beacon.database.transaction() as transaction:
            return bool(suppressions.remove(transaction, address_hash, Cause(cause) if cause else None))

    def lookup(self, address: str, channel: Channel | str | None = None) -> list[Suppression]:
        _, address_hash = self._hash(address, channel)
        with self._beacon.database.transaction() as transaction:
            return suppressions.look_up(transaction, address_hash)

    def unsubscribe_hash(self, address_hash: bytes) -> None:
        """For the unsubscribe link, which holds no address."""
        self._add(Channel.EMAIL, address_hash, Cause.UNSUBSCRIBE)

    def _add(self, channel: Channel, address_hash: bytes, cause: Cause) -> bool:
        with self._beacon.database.transaction() as transaction:
            return bool(suppressions.add(transaction, channel, [(address_hash, cause)]))

    def _hash(self, address: str, given: Channel | str | None) -> tuple[Channel, bytes]:
        channel = Channel(given) if given else _channel_of(str(address))
        return channel, self._beacon.signer.address_hash(channel, normalise(channel, address))


def _channel_of(address: str) -> Channel:
    if "@" in address:
        return Channel.EMAIL
    return Channel.SMS if re.fullmatch(r"\s*\+.*|[\d\s().-]{0,25}", address) else Channel.PUSH
