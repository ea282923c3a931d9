"""Finding the subscriptions whose ranges all hold: the boxes that contain a point.

Boxes are packed into R-trees, one for each group, and many points go down them at once, as arrays. A box is kept
as a lower bound for each coordinate and for its negative, so being inside is one comparison throughout.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

_FAN = 8
"""Children of a node. Their eight booleans are then tested together, as one 64-bit word."""
VISITS_AT_ONCE = 4096
"""Bounds the memory of a search, however many boxes overlap."""


class Boxes:
    """They can't be changed. A row of `lows`, `highs` and `points` has a column for each dimension."""

    def __init__(self, groups: Places, lows: Floats, highs: Floats) -> None:
        """Groups are numbered from 0 without gaps. A box includes its lows, but not its highs."""
        bounds = np.hstack([lows, np.nextafter(-highs, np.inf)])
        order = _neighbours_together(groups, bounds)
        groups, bounds, entries = groups[order], bounds[order], ~order
        self._roots = np.empty(groups[-1] + 1, np.intp)
        levels, count = [], 0
        while len(groups):
            slots = _places_in_group(groups) % _FAN
            nodes, groups = np.cumsum(slots == 0) - 1, groups[slots == 0]
            node_bounds = np.full((len(groups), bounds.shape[1], _FAN), np.nan)
            children = np.zeros((len(groups), _FAN), np.intp)
            node_bounds[nodes, :, slots], children[nodes, slots] = bounds, entries
            levels.append((node_bounds, children))
            bounds, entries = np.fmin.reduce(node_bounds, axis=2), np.arange(count, count + len(groups))
            count += len(groups)
            alone = np.bincount(groups)[groups] == 1
            self._roots[groups[alone]] = entries[alone]
            groups, bounds, entries = groups[~alone], bounds[~alone], entries[~alone]
        self._bounds = np.concatenate([each for each, _ in levels])
        self._children = np.concatenate([each for _, each in levels])
        """A node's number, or the complement of a box's."""

    def containing(self, groups: Places, points: Floats) -> Iterator[tuple[int, int]]:
        """The place of a point, and of a box in its group that contains it. No box contains NaN."""
        sides = np.hstack([points, -points]).repeat(_FAN).reshape(-1, *self._bounds.shape[1:])
        waiting = [(np.arange(len(groups)), self._roots[groups])]
        while waiting:
            asking, nodes = waiting.pop()
            if len(nodes) > VISITS_AT_ONCE:
                waiting += zip(np.array_split(asking, 2), np.array_split(nodes, 2), strict=True)
                continue
            words = (self._bounds.take(nodes, axis=0) <= sides.take(asking, axis=0)).view(np.uint64)[:, :, 0]
            inside = np.flatnonzero(reduce(np.bitwise_and, words.T).view(np.bool_))
            asking, entries = asking[inside // _FAN], self._children.take(nodes, axis=0).take(inside)
            is_box = entries < 0
            yield from zip(asking[is_box].tolist(), (~entries[is_box]).tolist(), strict=True)
            if not is_box.all():
                waiting.append((asking[~is_box], entries[~is_box]))


def _neighbours_together(groups: Places, bounds: Floats) -> Places:
    """An order by group, then as in a k-d tree: ever smaller cells are sorted by each side in turn."""
    order = np.argsort(groups, kind="stable")
    places = _places_in_group(groups[order])
    ranks = cycle(np.unique(side, return_inverse=True)[1] for side in bounds.T if side.min() < side.max())
    cell = 1 << int(places.max()).bit_length()
    while cell > _FAN and (rank := next(ranks, None)) is not None:
        order = order[np.argsort(np.cumsum(places % cell == 0) * len(order) + rank[order])]
        cell //= 2
    return order


def _places_in_group(groups: Places) -> Places:
    """`groups` is sorted."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
