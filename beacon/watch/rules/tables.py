"""Subscriptions that differ only in their values share a table: a hash on all the equalities, then the ranges."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from beacon.watch.rules.boxes import Boxes, Floats, Places
from beacon.watch.rules.changes import Changes
from beacon.watch.rules.keys import Column, Key, Keys
from beacon.watch.rules.subscription import Filter, Subscription
from beacon.watch.rules.values import fold

Entry = tuple[Subscription, Key, tuple[Key, ...]]
"""With the keys of its item and equalities, as one, and the low and high key of each range in turn."""
Found = list[tuple[int, Subscription]]
"""Each with the number of a change."""
CANDIDATES_AT_ONCE = 200_000
"""Bounds the memory for subscriptions whose comparisons hold, before it is known which of them fire."""


class Shape(NamedTuple):
    equalities: tuple[Column, ...]
    ranges: tuple[Column, ...]
    movements: tuple[Filter, ...]
    one_item: bool
    becomes_true: bool
    exact: bool
    """If false, the table only narrows the candidates."""


class Table:
    """Its subscriptions lie in segments of falling size, so that a change seldom rebuilds more than a small one."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.readings = {column[:2] for column in shape.equalities + shape.ranges}
        """Each attribute filtered on, with the type it is read as."""
        self.readings.update((each.name, each.type) for each in shape.movements)
        self.names = sorted({name for name, _ in self.readings})
        self.triggers = set(self.names).intersection(*({each.name} for each in shape.movements))
        """The attributes whose rows can fire it. A movement holds only on a row of its own attribute."""
        self.entries: dict[str, Entry] = {}
        self._segments: list[_Segment] = []
        self._added: list[Entry] = []
        self._removed = 0

    def add(self, entry: Entry) -> None:
        self.entries[entry[0].id] = entry
        self._added.append(entry)

    def remove(self, id: str) -> Subscription:
        """Its segment keeps it, and searches pass over it, until that is next rebuilt."""
        self._removed += 1
        return self.entries.pop(id)[0]

    def settle(self) -> None:
        """Call between changing and searching."""
        entries, self._added = self._added, []
        if self._removed > len(self.entries):
            entries, self._segments, self._removed = list(self.entries.values()), [], 0
        while self._segments and len(self._segments[-1].entries) <= 8 * len(entries):
            entries += self._segments.pop().entries
        if entries := list(filter(self._is_current, entries)):
            self._segments.append(_Segment(entries, self.shape))

    def fired(self, changes: Changes, keys: Keys) -> Found:
        asked = np.concatenate([changes.of[name] for name in self.triggers if name in changes.of])
        found = list(islice(self._holding(changes, asked, keys), CANDIDATES_AT_ONCE + 1))
        if len(found) <= CANDIDATES_AT_ONCE:
            return self._firing(changes, found, keys)
        # Many subscriptions are alike, and perhaps none fires. Movements rule rows out for all of them at once.
        if self.shape.movements:
            probe = Subscription(id="", filters=self.shape.movements)
            moved = self._confirmed(changes, [(change, probe) for change in asked.tolist()])
            asked = np.array([change for change, _ in moved], np.intp)
        size = max(CANDIDATES_AT_ONCE // len(self.entries), 1)
        parts = (self._holding(changes, asked[at : at + size], keys) for at in range(0, len(asked), size))
        return [each for part in parts for each in self._firing(changes, list(part), keys)]

    def _firing(self, changes: Changes, found: Found, keys: Keys) -> Found:
        if found and (self.shape.movements or not self.shape.exact):
            return list(self._confirmed(changes, found))
        if found and self.shape.becomes_true:
            before = self._holding(changes, np.unique([change for change, _ in found]), keys, before=True)
            pairs = {(change, each.id): each for change, each in found}
            for change, each in before:
                pairs.pop((change, each.id), None)
            return [(change, each) for (change, _), each in pairs.items()]
        return found

    def _holding(
        self, changes: Changes, asked: Places, keys: Keys, *, before: bool = False
    ) -> Iterator[tuple[int, Subscription]]:
        """By the comparisons alone."""
        texts = {}
        complete = np.ones(len(asked), bool)
        for name in self.names:
            known, texts[name] = changes.values(name, asked, before=before)
            complete &= known
        if not len(asked := asked[complete]):
            return
        equal = [
            keys.read(type, unit, texts[name][complete].tolist())
            for name, type, unit in self.shape.equalities
        ]
        if self.shape.one_item:
            equal.insert(0, changes.items(asked))
        wanted = equal[0] if len(equal) == 1 else list(zip(*equal, strict=True)) or [()] * len(asked)
        hashes = _hashes(wanted)
        for segment in self._segments:
            groups = segment.hashes[:-1].searchsorted(hashes)
            if len(left := np.flatnonzero(segment.hashes[groups] == hashes)):
                places = np.flatnonzero(complete)[left]
                ranged = [
                    keys.read(type, unit, texts[name][places].tolist())
                    for name, type, unit in self.shape.ranges
                ]
                for point, box in segment.boxes.containing(groups[left], segment.points(ranged, len(left))):
                    entry, at = segment.entries[box], left[point]
                    if entry[1] == wanted[at] and self._is_current(entry):
                        yield int(asked[at]), entry[0]

    def _confirmed(self, changes: Changes, found: Found) -> Iterator[tuple[int, Subscription]]:
        """By the plain rule. In an exact table, all the subscriptions that a change found share one verdict."""
        numbers = np.array([change for change, _ in found])
        columns = (changes.values(name, numbers)[1].tolist() for name in self.names)
        verdicts: dict[int, bool] = {}
        for (change, each), item, *values in zip(found, changes.items(numbers), *columns, strict=True):
            if change not in verdicts or not self.shape.exact:
                name, previous = changes.replaced(change)
                verdicts[change] = each.fires(
                    item, dict(zip(self.names, values, strict=True)), fold(name), previous
                )
            if verdicts[change]:
                yield change, each

    def _is_current(self, entry: Entry) -> bool:
        return self.entries.get(entry[0].id) is entry


def _hashes(keys: list[Key]) -> Places:
    """Searching an array of these is far kinder to the processor's cache than a dict of the keys."""
    return np.fromiter(map(hash, keys), np.intp, len(keys))


class _Segment:
    def __init__(self, entries: list[Entry], shape: Shape) -> None:
        self.entries = entries
        self.hashes, groups = np.unique(_hashes([key for _, key, _ in entries]), return_inverse=True)
        """One for each group of boxes, sorted. Keys that differ may share one."""
        ends = list(zip(*(ends for _, _, ends in entries), strict=True))
        lows, highs = ends[::2], ends[1::2]
        self._strings = {
            dimension: sorted({*lows[dimension], *highs[dimension]})
            for dimension, (_, type, _) in enumerate(shape.ranges)
            if type == "string"
        }
        self.boxes = Boxes(groups, self.points(lows, len(entries)), self.points(highs, len(entries), 1))

    def points(self, columns: Sequence[Sequence[Key]], count: int, filler: float = 0) -> Floats:
        """A string stands as its rank among the ranges' ends. With no ranges, there is one dimension of filler."""
        points = np.full((count, len(columns) or 1), filler, float)
        for dimension, keys in enumerate(columns):
            ends = self._strings.get(dimension)
            points[:, dimension] = np.fromiter(
                map(partial(bisect_right, ends), keys) if ends else keys, float, count
            )
        return points
