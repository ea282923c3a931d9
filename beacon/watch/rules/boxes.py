"""Finding the subscriptions whose ranges all hold: the boxes that contain a point.

Boxes are split into leaves of near neighbours, as in a k-d tree. For each dimension a leaf keeps its boxes' ends
in a sorted array, and for each gap between ends a bit mask of the boxes that span it. So a leaf is searched with
one bisection and one AND a dimension. The leaves' own outlines are searched in the same way.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import itemgetter, xor
from typing import Any

from beacon.watch.rules.keys import Key

Box = tuple[Any, ...]
"""The low and high key of each dimension in turn, then what the box stands for."""

LEAF_SIZE = 512


def scan(boxes: Iterable[Box], point: Sequence[Key]) -> list[Any]:
    """What `Boxes.containing` gives, for boxes too few to be worth arranging."""
    found = []
    for box in boxes:
        side = 0
        for key in point:
            if key < box[side] or not key < box[side + 1]:
                break
            side += 2
        else:
            found.append(box[-1])
    return found


class _Masks:
    __slots__ = ("contents", "dimensions", "outline")

    def __init__(self, boxes: Iterable[Box]) -> None:
        *sides, self.contents = zip(*boxes, strict=True)
        bits = [1 << place for place in range(len(self.contents))]
        self.dimensions: list[tuple[int, list[Key], list[int]]] = []
        self.outline: Box = ()
        for dimension in range(len(sides) // 2):
            flips: dict[Key, int] = {}
            for side in sides[2 * dimension : 2 * dimension + 2]:
                for end, bit in zip(side, bits, strict=True):
                    flips[end] = flips[end] ^ bit if end in flips else bit
            ends = sorted(flips)
            masks = list(accumulate(map(flips.__getitem__, ends), xor, initial=0))
            self.dimensions.append((dimension, ends, masks))
            self.outline += ends[0], ends[-1]

    def containing(self, point: Sequence[Key]) -> Sequence[Any]:
        mask = -1
        for dimension, ends, masks in self.dimensions:
            mask &= masks[bisect_right(ends, point[dimension])]
            if not mask:
                return ()
        found = []
        while mask:
            place = mask.bit_length() - 1
            found.append(self.contents[place])
            mask ^= 1 << place
        return found


class _Node:
    """A leaf, until it is cut in two at a key of one side."""

    __slots__ = ("boxes", "cut", "halves", "side")

    def __init__(self, side: int) -> None:
        self.boxes: dict[str, Box] = {}
        self.side = side
        self.cut: Key = None
        self.halves: tuple[_Node, _Node] | None = None


class Boxes:
    """Non-empty boxes that stand for subscriptions. A change costs one leaf's rebuilding, at the next `settle`."""

    def __init__(self, boxes: dict[str, Box]) -> None:
        self._start_over(boxes)

    def __len__(self) -> int:
        return len(self._homes)

    def __setitem__(self, id: str, box: Box) -> None:
        node = self._root
        while node.halves:
            node = node.halves[not box[node.side] < node.cut]
        node.boxes[id] = box
        self._homes[id] = node
        self._stale.add(node)

    def __delitem__(self, id: str) -> None:
        leaf = self._homes.pop(id)
        del leaf.boxes[id]
        self._stale.add(leaf)
        self._removed += 1

    def settle(self) -> None:
        """Call between changing and searching."""
        if self._removed > len(self):  # The cuts were chosen for other boxes.
            self._start_over({id: leaf.boxes[id] for id, leaf in self._homes.items()})
        while self._stale:
            leaf = self._stale.pop()
            self._leaves.pop(leaf, None)
            if leaf.boxes:
                self._arrange(leaf, list(leaf.boxes.values()))
        self._outlines = _Masks((*masks.outline, masks) for masks in self._leaves.values())

    def containing(self, point: Sequence[Key]) -> list[Any]:
        found: list[Any] = []
        for leaf in self._outlines.containing(point):
            found += leaf.containing(point)
        return found

    def _start_over(self, boxes: dict[str, Box]) -> None:
        self._root = _Node(0)
        self._root.boxes = boxes
        self._homes = dict.fromkeys(boxes, self._root)
        self._leaves: dict[_Node, _Masks] = {}
        self._stale = {self._root}
        self._removed = 0

    def _arrange(self, node: _Node, boxes: list[Box]) -> None:
        if len(boxes) <= LEAF_SIZE:
            node.boxes = {box[-1].id: box for box in boxes}
            self._homes.update(dict.fromkeys(node.boxes, node))
            self._leaves[node] = _Masks(boxes)
            return
        sides, middle = len(boxes[0]) - 1, len(boxes) // 2
        for turn in range(sides):
            side = (node.side + turn) % sides
            if any(box[side] != boxes[0][side] for box in boxes[:: middle // 16 + 1]):
                break
        boxes.sort(key=itemgetter(side))
        node.boxes, node.side, node.cut = {}, side, boxes[middle][side]
        node.halves = _Node(side + 1), _Node(side + 1)
        self._arrange(node.halves[0], boxes[:middle])
        self._arrange(node.halves[1], boxes[middle:])
