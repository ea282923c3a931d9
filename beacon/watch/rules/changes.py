"""Applying a run of rows to their items, while keeping what each item was like after each row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from operator import is_not, ne
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beacon.watch.rules.boxes import Places
from beacon.watch.rules.rows import Items, Rows
from beacon.watch.rules.values import fold

MAX_ATTRIBUTES = 1000

Texts = NDArray[np.object_]
_NOWHERE: Places = np.empty(0, np.intp)


class Changes:
    """The rows that changed something, numbered by item and then in their own order. Names are asked for folded."""

    def __init__(self, rows: Rows, stored: Items) -> None:
        """Applies the rows to `stored`, which holds the attributes of those of their items that exist."""
        ids, owners = _numbered(rows.items)
        new: dict[str, str] = {}
        items = list(map(stored.setdefault, ids, map(dict.copy, repeat(new))))
        self._items, self._existed = _objects(items), np.fromiter(map(bool, items), bool, len(items))

        names, name_numbers = _numbered(rows.names)
        folded = {name: fold(name) for name in set(names).union(*filter(None, items))}
        self._spellings = {key: name for name, key in folded.items()}
        if spelt_alike := len(self._spellings) == len(folded):  # Items then share these few strings.
            self._names = _objects(names)[name_numbers].tolist()
        else:
            self._names = _as_first_spelt(rows.names, items, owners, folded)
        keys, key_numbers = _numbered([folded[name] for name in names])
        row_keys = key_numbers[name_numbers]

        self.refused: list[int] = []
        """The rows that would have given an item too many attributes."""
        previous = self._write(self._items[owners].tolist(), rows.values)
        self._searched = self._items
        if not spelt_alike:
            self._searched = _objects(
                [{folded[name]: value for name, value in each.items()} for each in items]
            )
            self._spellings = {key: key for key in self._spellings}
        changed = np.flatnonzero(np.fromiter(map(ne, rows.values, previous), bool, len(previous)))

        self.row_values, self.rows_of = _objects(rows.values), _places_of(keys, row_keys)
        """The values of all the rows, and which rows each attribute has, whether or not they changed it."""
        self.rows = changed[np.argsort(owners[changed] * len(owners) + changed)]
        """Each change's place among the rows."""
        self.of = _places_of(keys, row_keys[self.rows])
        """The changes of each attribute."""
        self._ids, self._owners, self._previous = _objects(ids), owners[self.rows], previous
        self._values = self.row_values[self.rows]

    def changed_items(self) -> list[str]:
        return self.items(np.flatnonzero(np.diff(self._owners, prepend=-1)))

    def items(self, changes: Places) -> list[str]:
        return list(self._ids[self._owners[changes]].tolist())

    def replaced(self, change: int) -> tuple[str, str | None]:
        """The attribute, as its item spells it, and the value that it had."""
        row = self.rows[change]
        return self._names[row], self._previous[row]

    def values(self, name: str, changes: Places, *, before: bool = False) -> tuple[NDArray[np.bool_], Texts]:
        """Whether each change's item had the attribute just after it, or just before, and if so its value.

        That is what the latest change of it wrote, else what the next one replaced, else what the item holds now.
        """
        known, values = np.zeros(len(changes), bool), np.empty(len(changes), object)
        if name not in self._spellings:
            return known, values

        def fill(places: Places, found: Iterable[str | None]) -> None:
            if len(places):
                texts = list(found)
                values[places], known[places] = (
                    _objects(texts),
                    np.fromiter(map(is_not, texts, repeat(None)), bool),
                )

        owners = self._owners[changes]
        untouched = self._existed[owners]
        if len(own := self.of.get(name, _NOWHERE)):
            earlier = np.searchsorted(own, changes, "left" if before else "right")
            latest, coming = own[earlier - 1], own.take(earlier, mode="clip")
            known, values = (earlier > 0) & (self._owners[latest] == owners), self._values[latest]
            untouched &= ~known
            later = np.flatnonzero(untouched & (self._owners[coming] == owners))
            untouched[later] = False
            fill(later, map(self._previous.__getitem__, self.rows[coming[later]].tolist()))
        items = self._searched[owners[untouched]].tolist()
        fill(np.flatnonzero(untouched), map(dict.get, items, repeat(self._spellings[name])))
        return known, values

    def attributes(self, changes: Iterable[int]) -> Iterator[dict[str, str]]:
        """The whole item after each of these changes, which are in falling order: later ones are undone."""
        owner, attributes, last = -1, {}, 0
        for change in changes:
            if self._owners[change] != owner:
                owner = self._owners[change]
                attributes, last = self._items[owner], int(self._owners.searchsorted(owner, "right")) - 1
            attributes = attributes.copy()
            for name, previous in map(self.replaced, range(last, change, -1)):
                if previous is None:
                    del attributes[name]
                else:
                    attributes[name] = previous
            last = change
            yield attributes

    def _write(self, items: list[dict[str, str]], values: list[str]) -> list[str | None]:
        """Returns the values that were replaced. A refused row seems to have changed nothing."""
        replaced: list[str | None] = []
        for attributes, name, value in zip(items, self._names, values, strict=True):
            if name in attributes:
                replaced.append(attributes[name])
            elif len(attributes) < MAX_ATTRIBUTES:
                replaced.append(None)
            else:
                self.refused.append(len(replaced))
                replaced.append(value)
                continue
            attributes[name] = value
        return replaced


def _as_first_spelt(
    names: list[str], items: list[dict[str, str]], owners: Places, folded: Mapping[str, str]
) -> list[str]:
    """For the rare run that spells a name in two ways: each item keeps the spelling that it was first given."""
    first = [{folded[name]: name for name in attributes} for attributes in items]
    return [
        first[owner].setdefault(folded[name], name)
        for owner, name in zip(owners.tolist(), names, strict=True)
    ]


def _objects(values: Sequence[Any]) -> Texts:
    return np.fromiter(values, object, len(values))


def _numbered(texts: list[str]) -> tuple[list[str], Places]:
    """The distinct texts as they first come, and each text's place among them."""
    seen: dict[str, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(seen.__getitem__, texts), np.intp, len(texts))
    return list(seen), numbers


def _places_of(names: list[str], numbers: Places) -> dict[str, Places]:
    """Where each name's number stands, in rising order."""
    order = np.argsort(
        numbers.astype(np.min_scalar_type(len(names))), kind="stable"
    )  # a radix sort, if narrow
    ends = np.cumsum(np.bincount(numbers, minlength=len(names))).tolist()
    return {name: order[start:end] for name, start, end in zip(names, [0, *ends], ends, strict=False)}
