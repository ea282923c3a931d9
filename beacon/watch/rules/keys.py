"""Values as keys that sort as the values do but compare faster, and comparisons as intervals of keys.

A string's key is its folded text, and a date's is its day number. A number of up to 15 digits has a float of its
own. Longer numbers share the float just after that of their first 15 digits, so they still fall on the right
side of every shorter number. Only a filter whose own value is that long can't be decided by keys.
"""

from decimal import ROUND_FLOOR, Context
from functools import lru_cache
from math import inf, nan, nextafter
from typing import Any

from beacon.watch.rules.subscription import COMPARISONS, Filter, comparable
from beacon.watch.rules.values import Unreadable, fold, fold_all

Key = Any
Column = tuple[str, str, str]
"""An attribute's folded name, the type it is read as, and the unit it must have, if any."""

CACHED_VALUES = 300_000
CACHED_LENGTH = 64
_shorten = Context(prec=15, rounding=ROUND_FLOOR).plus


class _AfterEveryString:
    def __gt__(self, other: object) -> bool:
        return other is not self

    def __lt__(self, other: object) -> bool:
        return False


_STRING_ENDS: tuple[Key, Key] = "", _AfterEveryString()


Interval = tuple[Column, Key, Key, bool]
"""The keys for which a comparison holds, from the low one up to but not including the high one. Then whether that
is exact: if not, the comparison may fail for some values inside."""

_fold_name = lru_cache(maxsize=4096)(fold)


@lru_cache(maxsize=50_000)
def interval(comparison: Filter) -> Interval:
    """Empty if the filter's own value is unreadable."""
    name, type = _fold_name(comparison.name), comparison.type
    try:
        key, unit, exact = _read(type, comparison.value or "")
    except Unreadable:
        return (name, type, ""), inf, inf, True
    if type == "string":
        after, (first, last) = key + "\0", _STRING_ENDS
    else:
        after, first, last = nextafter(key, inf), -inf, inf
    holds = COMPARISONS[comparison.operator]
    inclusive = holds(0, 0) or not exact
    low = first if holds(0, 1) else key if inclusive else after
    high = last if holds(1, 0) else after if inclusive else key
    return (name, type, unit), low, high, exact


def why_unreadable(type: str, text: str) -> str:
    try:
        comparable(type, text)
    except Unreadable as error:
        return str(error)
    return ""


def _read(type: str, text: str) -> tuple[Key, str, bool]:
    """The key, the unit, and whether no other value has that key."""
    value, unit = comparable(type, text)
    if type != "int":
        return (float(value.toordinal()) if type == "date" else value), unit, True
    short = _shorten(value)
    return (float(short), unit, True) if short == value else (nextafter(float(short), inf), unit, False)


class Keys:
    """Reads values as keys, remembering a bounded number of them."""

    def __init__(self) -> None:
        self._caches: dict[tuple[str, str], _Cache] = {}
        self._room = CACHED_VALUES

    def read(self, type: str, unit: str, texts: list[str]) -> list[Key]:
        """The key is NaN for a text that is unreadable, or in another unit."""
        if type == "string":
            return fold_all(texts)
        if (type, unit) not in self._caches:
            self._caches[type, unit] = _Cache(self, type, unit)
        return list(map(self._caches[type, unit].__getitem__, texts))

    def make_room(self) -> None:
        if not self._room:
            for cache in self._caches.values():
                cache.clear()
            self._room = CACHED_VALUES
        self._room -= 1


class _Cache(dict[str, Key]):
    def __init__(self, keys: Keys, type: str, unit: str) -> None:
        self._keys, self._type, self._unit = keys, type, unit

    def __missing__(self, text: str) -> Key:
        try:
            key, unit, _ = _read(self._type, text)
        except Unreadable:
            key, unit = nan, ""
        if self._unit not in ("", unit):
            key = nan
        if len(text) <= CACHED_LENGTH:
            self._keys.make_room()
            self[text] = key
        return key
