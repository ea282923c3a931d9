"""The subscriptions, filed so that a row finds those it fires without visiting the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from beacon.watch import matching
from beacon.watch.index_keys import Column, Interval, Key, Keys, interval
from beacon.watch.index_tables import Shape, Table
from beacon.watch.matching import Applied, Plan
from beacon.watch.rows import Rows
from beacon.watch.subscription import MOVEMENTS, Filter, Subscription
from beacon.watch.values import Unreadable, fold

__all__ = ["Applied", "Index"]

_interval = lru_cache(maxsize=50_000)(interval)


class Index:
    """Agrees with `Subscription.fires`. Not for use by two threads at once."""

    def __init__(self) -> None:
        self._filed: dict[str, tuple[Subscription, Table | None, Key]] = {}
        self._tables: dict[tuple[Any, ...], Table] = {}
        self._triggered: defaultdict[str, set[Table]] = defaultdict(set)
        self._unsettled: set[Table] = set()
        self._readings: defaultdict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
        """How many filters read an attribute as a type, by their item, or None for every item."""
        self._items: Counter[str] = Counter()
        """How many subscriptions name each item."""
        self._keys = Keys()

    def __len__(self) -> int:
        return len(self._filed)

    def put(self, subscription: Subscription) -> None:
        """Add it, or replace the one with its id."""
        if subscription.id in self._filed:
            self.remove(subscription.id)
        self._filed[subscription.id] = subscription, *self._file(subscription)
        self._count(subscription, 1)

    def put_all(self, subscriptions: Iterable[Subscription]) -> None:
        for subscription in subscriptions:
            self.put(subscription)
        self._settle()

    def remove(self, id: str) -> None:
        """An unknown id is ignored."""
        if id not in self._filed:
            return
        subscription, table, key = self._filed.pop(id)
        self._count(subscription, -1)
        if table is None:
            return
        table.remove(key, id)
        self._unsettled.add(table)
        if not table.buckets:
            del self._tables[table.shape]
            for name in table.shape.triggers:
                self._triggered[name].remove(table)
                if not self._triggered[name]:
                    del self._triggered[name]

    def apply(self, rows: Rows, stored: dict[str, dict[str, str]]) -> Applied:
        """Apply the rows in order to `stored`, which holds the attributes of those of their items that exist."""
        self._settle()
        return matching.apply(rows, stored, self._plan, self._items)

    def _file(self, subscription: Subscription) -> tuple[Table | None, Key]:
        """Its table and its key there. One that can never fire has no table."""
        intervals: dict[Column, Interval] = {}
        ranged = set()
        movements: tuple[Filter, ...] = ()
        exact = True
        for each in subscription.filters:
            if each.operator in MOVEMENTS:
                movements += (Filter(fold(each.name), each.type, each.operator),)
                continue
            try:
                column, low, high, is_exact = span = _interval(each)
            except Unreadable:
                return None, None
            if other := intervals.get(column):
                low, high = max(low, other.low), min(high, other.high)
                span = Interval(column, low, high, is_exact)
            if not low < high:
                return None, None
            if other or each.operator != "eq":
                ranged.add(column)
            intervals[column] = span
            exact &= is_exact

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
        table.add(key, subscription.id, (*sides, subscription))
        self._unsettled.add(table)
        return table, key

    def _new_table(self, shape: Shape) -> Table:
        table = self._tables[shape] = Table(shape)
        for name in shape.triggers:
            self._triggered[name].add(table)
        return table

    def _count(self, subscription: Subscription, step: int) -> None:
        item = subscription.item
        if item is not None:
            _tally(self._items, item, step)
        for each in subscription.filters:
            if each.type != "string":
                reading = fold(each.name), each.type
                if not _tally(self._readings[reading], item, step):
                    del self._readings[reading]

    def _settle(self) -> None:
        while self._unsettled:
            self._unsettled.pop().settle()

    def _plan(self, name: str, spellings: Mapping[str, str]) -> Plan:
        readings = [
            (type, self._keys.reader(type), self._readings[name, type])
            for type in ("int", "date")
            if (name, type) in self._readings
        ]
        searches = {
            table: table.search(name, spellings, self._keys)
            for table in self._triggered.get(name, ())
            if table.names <= spellings.keys()
        }
        general = [search for table, search in searches.items() if not table.shape.one_item]
        return Plan(readings, general, list(searches.values()))


def _tally(counts: Counter[Any], key: str | None, step: int) -> int:
    """Keeps no zero. Returns how many keys are left."""
    counts[key] = count = counts.get(key, 0) + step
    if not count:
        del counts[key]
    return len(counts)
