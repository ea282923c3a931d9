"""Subscriptions that differ only in their values share a table: a hash on all the equalities, then the ranges."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from beacon.watch.rules.boxes import Box, Boxes, scan
from beacon.watch.rules.keys import Column, Key, Keys
from beacon.watch.rules.subscription import Filter, Subscription
from beacon.watch.rules.values import Unreadable

SCANNED = 8
"""Up to this many subscriptions with the same equalities are simply tried in turn."""

Search = Callable[[str, Mapping[str, str], str | None], Sequence[Subscription]]
"""From an item, its attributes after a row and the value that the row replaced, to the subscriptions fired.
The item must have every attribute that they filter on."""


class Shape(NamedTuple):
    equalities: tuple[Column, ...]
    ranges: tuple[Column, ...]
    movements: tuple[Filter, ...]
    one_item: bool
    becomes_true: bool
    exact: bool
    """If false, the table only narrows the candidates."""


class Table:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.readings = {column[:2] for column in shape.equalities + shape.ranges}
        """Each attribute filtered on, with the type it is read as."""
        self.readings.update((each.name, each.type) for each in shape.movements)
        self.names = {name for name, _ in self.readings}
        self.triggers = self.names.intersection(*({each.name} for each in shape.movements))
        """The attributes whose rows can fire it. A movement holds only on a row of its own attribute."""
        self.buckets: dict[Key, dict[str, Box] | Boxes] = {}
        """By the item or None, paired with the key of each equality in turn: `((item, first), second)`."""
        self._unsettled: set[Key] = set()

    def add(self, key: Key, id: str, box: Box) -> None:
        bucket = self.buckets.get(key)
        if bucket is None:
            self.buckets[key] = {id: box}
        else:
            bucket[id] = box
            self._unsettled.add(key)

    def remove(self, key: Key, id: str) -> None:
        del self.buckets[key][id]
        if self.buckets[key]:
            self._unsettled.add(key)
        else:
            del self.buckets[key]
            self._unsettled.discard(key)

    def settle(self) -> None:
        """Call between changing and searching."""
        while self._unsettled:
            key = self._unsettled.pop()
            bucket = self.buckets[key]
            if isinstance(bucket, dict) and self.shape.ranges and len(bucket) > SCANNED:
                bucket = self.buckets[key] = Boxes(bucket)
            if isinstance(bucket, Boxes):
                bucket.settle()

    def search(self, name: str, spellings: Mapping[str, str], keys: Keys) -> Search:
        """For rows that change `name`, among items whose attributes are spelt as given."""
        shape, changed = self.shape, spellings[name]
        holding = self._holding(spellings, keys)

        def confirmed(item: str, attributes: Mapping[str, str], previous: str | None) -> list[Subscription]:
            found = holding(item, attributes, previous)
            folded = {each: attributes[spellings[each]] for each in self.names}
            return [each for each in found if each.fires(item, folded, name, previous)]

        def moved(item: str, attributes: Mapping[str, str], previous: str | None) -> Sequence[Subscription]:
            found = () if previous is None else holding(item, attributes, previous)
            try:
                if found and all(each.holds(attributes[changed], previous) for each in shape.movements):
                    return found
            except Unreadable:
                pass
            return ()

        def newly(item: str, attributes: Mapping[str, str], previous: str | None) -> Sequence[Subscription]:
            found = holding(item, attributes, previous)
            if not found or previous is None:
                return found
            held = {each.id for each in holding(item, {**attributes, changed: previous}, None)}
            return [each for each in found if each.id not in held]

        if not shape.exact:
            return confirmed
        if shape.movements:  # No movement holds before its row, so `becomes_true` adds nothing.
            return moved
        return newly if shape.becomes_true else holding

    def _holding(self, spellings: Mapping[str, str], keys: Keys) -> Search:
        """The search by comparisons alone."""
        buckets, one_item = self.buckets, self.shape.one_item
        equalities, ranges = (
            [(spellings[name], keys.reader(type, unit)) for name, type, unit in columns]
            for columns in (self.shape.equalities, self.shape.ranges)
        )

        def holding(item: str, attributes: Mapping[str, str], previous: str | None) -> Sequence[Subscription]:
            key: Any = item if one_item else None
            for name, read in equalities:
                key = key, read(attributes[name])
            bucket = buckets.get(key)
            if bucket is None:
                return ()
            point = []
            for name, read in ranges:
                if (key := read(attributes[name])) is None:
                    return ()
                point.append(key)
            return scan(bucket.values(), point) if isinstance(bucket, dict) else bucket.containing(point)

        return holding
