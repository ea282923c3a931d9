"""The subscriptions, filed so that a row finds those it fires without visiting the rest."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from beacon.watch.rules import matching
from beacon.watch.rules.keys import Column, Interval, Key, Keys, interval
from beacon.watch.rules.matching import Applied, Plan
from beacon.watch.rules.rows import Rows
from beacon.watch.rules.subscription import MOVEMENTS, Filter, Subscription
from beacon.watch.rules.tables import Shape, Table
from beacon.watch.rules.values import fold

__all__ = ["Applied", "Index"]

_NEVER = object()
"""The key of subscriptions that can't fire. They are still filed, so that unreadable values are reported."""


class Index:
    """Agrees with `Subscription.fires`. Not for use by two threads at once."""

    def __init__(self) -> None:
        self._filed: dict[str, tuple[Table, Key, str | None]] = {}
        self._tables: dict[tuple[Any, ...], Table] = {}
        self._by_name: defaultdict[str, set[Table]] = defaultdict(set)
        self._by_item: dict[str, dict[Table, int]] = {}
        """How many subscriptions name the item, in each table."""
        self._unsettled: set[Table] = set()
        self._keys = Keys()

    def __len__(self) -> int:
        return len(self._filed)

    def put(self, subscription: Subscription) -> None:
        """Add it, or replace the one with its id."""
        if subscription.id in self._filed:
            self.remove(subscription.id)
        item = subscription.item
        table, key = self._file(subscription)
        self._filed[subscription.id] = table, key, item
        if item is not None:
            counts = self._by_item.setdefault(item, {})
            counts[table] = counts.get(table, 0) + 1

    def put_all(self, subscriptions: Iterable[Subscription]) -> None:
        for subscription in subscriptions:
            self.put(subscription)
        self._settle()

    def remove(self, id: str) -> None:
        """An unknown id is ignored."""
        if id not in self._filed:
            return
        table, key, item = self._filed.pop(id)
        table.remove(key, id)
        self._unsettled.add(table)
        if item is not None:
            counts = self._by_item[item]
            counts[table] -= 1
            if not counts[table]:
                del counts[table]
            if not counts:
                del self._by_item[item]
        if not table.buckets:
            del self._tables[table.shape]
            for name in table.names:
                self._by_name[name].remove(table)
                if not self._by_name[name]:
                    del self._by_name[name]

    def apply(self, rows: Rows, stored: dict[str, dict[str, str]]) -> Applied:
        """Apply the rows in order to `stored`, which holds the attributes of those of their items that exist."""
        self._settle()
        return matching.apply(rows, stored, self._plan, self._by_item)

    def _file(self, subscription: Subscription) -> tuple[Table, Key]:
        """Add it to the table of its shape. Returns that, and its key there."""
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

        key: Key = subscription.item
        equalities: tuple[Column, ...] = ()
        ranges: tuple[Column, ...] = ()
        sides: tuple[Key, ...] = ()
        for column, low, high, _ in sorted(intervals.values()):
            if column in ranged:
                ranges += (column,)
                sides += low, high
            else:
                equalities += (column,)
                key = key, low
        shape = equalities, ranges, movements, subscription.item is not None, subscription.becomes_true, exact
        table = self._tables.get(shape) or self._new_table(Shape(*shape))
        if not possible:
            key = _NEVER
        table.add(key, subscription.id, (*sides, subscription))
        self._unsettled.add(table)
        return table, key

    def _new_table(self, shape: Shape) -> Table:
        table = self._tables[shape] = Table(shape)
        for name in table.names:
            self._by_name[name].add(table)
        return table

    def _settle(self) -> None:
        while self._unsettled:
            self._unsettled.pop().settle()

    def _plan(self, name: str, spellings: Mapping[str, str]) -> Plan:
        tables = self._by_name.get(name, set())
        readings = [
            (type, self._keys.reader(type), partial(self._concern, readers))
            for type in ("int", "date")
            if (readers := {table for table in tables if (name, type) in table.readings})
        ]
        searches = {
            table: ({spellings[each] for each in table.names}, table.search(name, spellings, self._keys))
            for table in tables
            if name in table.triggers and table.names <= spellings.keys()
        }
        general = [search for table, search in searches.items() if not table.shape.one_item]
        return Plan(readings, general, list(searches.values()))

    def _concern(self, tables: set[Table], item: str) -> bool:
        """Whether any subscription in these tables is about the item."""
        return any(not table.shape.one_item or table in self._by_item.get(item, ()) for table in tables)
