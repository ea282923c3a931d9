"""The subscriptions, filed so that a row finds those it fires without visiting the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from beacon.watch.rules.applied import Applied, Match
from beacon.watch.rules.changes import MAX_ATTRIBUTES, Changes
from beacon.watch.rules.keys import Column, Interval, Key, Keys, interval, why_unreadable
from beacon.watch.rules.rows import QUOTED_LENGTH, Items, Problem, Rows
from beacon.watch.rules.subscription import MOVEMENTS, Filter, Subscription
from beacon.watch.rules.tables import Entry, Shape, Table
from beacon.watch.rules.values import fold

_NEVER = object()
"""The key of subscriptions that can't fire. They are still filed, so that unreadable values are reported."""


class Index:
    """Agrees with `Subscription.fires`. Not for use by two threads at once."""

    def __init__(self) -> None:
        self._filed: dict[str, Table] = {}
        self._tables: dict[tuple[Any, ...], Table] = {}
        self._by_name: defaultdict[str, set[Table]] = defaultdict(set)
        self._named: Counter[tuple[Table, str]] = Counter()
        """How many subscriptions in a table name an item."""
        self._unsettled: set[Table] = set()
        self._keys = Keys()

    def __len__(self) -> int:
        return len(self._filed)

    def update(self, put: Iterable[Subscription] = (), removed: Iterable[str] = ()) -> None:
        """A subscription replaces the one with its id. An unknown id is ignored."""
        for id in removed:
            self._remove(id)
        for subscription in put:
            self._remove(subscription.id)
            table, entry = self._place(subscription)
            table.add(entry)
            self._filed[subscription.id] = table
            self._unsettled.add(table)
            if subscription.item is not None:
                self._named[table, subscription.item] += 1
        while self._unsettled:
            self._unsettled.pop().settle()

    def apply(self, rows: Rows, stored: Items) -> Applied:
        """Apply the rows in order to `stored`, which holds the attributes of those of their items that exist."""
        changes = Changes(rows, stored)
        reasons = dict(self._unreadable(rows, changes))
        reasons |= dict.fromkeys(
            changes.refused, f"not applied: an item has at most {MAX_ATTRIBUTES:,} attributes"
        )
        problems = [
            Problem(
                rows.lines[at], reason, f"{rows.items[at]},{rows.names[at]},{rows.values[at]}"[:QUOTED_LENGTH]
            )
            for at, reason in sorted(reasons.items())
        ]
        return Applied(changes.changed_items(), self._matches(rows, changes), problems)

    def _matches(self, rows: Rows, changes: Changes) -> list[Match]:
        tables = {
            table for name in changes.of for table in self._by_name.get(name, ()) if name in table.triggers
        }
        fired = defaultdict(list)
        for table in tables:
            for change, subscription in table.fired(changes, self._keys):
                fired[change].append(subscription)
        matches, falling = [], sorted(fired, reverse=True)
        for change, after in zip(falling, changes.attributes(falling), strict=True):
            at, (_, previous) = changes.rows[change], changes.replaced(change)
            row = rows.lines[at], rows.items[at], rows.names[at], rows.values[at]
            matches += [Match(subscription, *row, previous, after) for subscription in fired[change]]
        return sorted(matches, key=lambda match: (match.line, match.subscription.id))

    def _unreadable(self, rows: Rows, changes: Changes) -> Iterator[tuple[int, str]]:
        """The rows whose values some subscription about their item can't read, and why."""
        for name, places in changes.rows_of.items():
            for type in ("date", "int"):
                if readers := [each for each in self._by_name.get(name, ()) if (name, type) in each.readings]:
                    keys = self._keys.read(type, "", changes.row_values[places].tolist())
                    for at in places[np.isnan(np.fromiter(keys, float, len(keys)))].tolist():
                        if any(
                            not each.shape.one_item or (each, rows.items[at]) in self._named
                            for each in readers
                        ):
                            why = why_unreadable(type, rows.values[at])
                            yield at, f"stored, but no {type} filter can match it: {why}"

    def _remove(self, id: str) -> None:
        if not (table := self._filed.pop(id, None)):
            return
        self._unsettled.add(table)
        if (item := table.remove(id).item) is not None:
            self._named[table, item] -= 1
            if not self._named[table, item]:
                del self._named[table, item]
        if not table.entries:
            del self._tables[table.shape]
            for name in table.names:
                self._by_name[name].remove(table)
                if not self._by_name[name]:
                    del self._by_name[name]

    def _place(self, subscription: Subscription) -> tuple[Table, Entry]:
        """The table of its shape, and its entry for that."""
        intervals: dict[Column, Interval] = {}
        ranged = set()
        movements: tuple[Filter, ...] = ()
        exact = possible = True
        for each in subscription.filters:
            if each.operator in MOVEMENTS:
                movements += (Filter(fold(each.name), each.type, each.operator),)
                continue
            column, low, high, is_exact = span = interval(each)
            if other := intervals.get(column):
                low, high = max(low, other[1]), min(high, other[2])
                span = column, low, high, is_exact
            if other or each.operator != "eq":
                ranged.add(column)
            intervals[column] = span
            exact = exact and is_exact
            possible = possible and low < high

        key: tuple[Key, ...] = () if subscription.item is None else (subscription.item,)
        equalities: tuple[Column, ...] = ()
        ranges: tuple[Column, ...] = ()
        sides: tuple[Key, ...] = ()
        for column, low, high, _ in sorted(intervals.values()):
            if column in ranged:
                ranges += (column,)
                sides += low, high
            else:
                equalities += (column,)
                key += (low,)
        shape = equalities, ranges, movements, subscription.item is not None, subscription.becomes_true, exact
        table = self._tables.get(shape) or self._new_table(Shape(*shape))
        return table, (subscription, _NEVER if not possible else key[0] if len(key) == 1 else key, sides)

    def _new_table(self, shape: Shape) -> Table:
        table = self._tables[shape] = Table(shape)
        for name in table.names:
            self._by_name[name].add(table)
        return table
