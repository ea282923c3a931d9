"""Lanes of work, and how the workers' slots are shared among them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from beacon.enums import PRIORITIES, Channel

ROUTING = "relay"
"""The stage of notifications that are not fanned out yet."""
DEAD_LETTERS = "dlq"
"""The stage of dead letters whose hook is owed."""
STATUS_HOOK = "hook"
"""The stage of ended deliveries whose status hook is owed."""
HOOKS = (DEAD_LETTERS, STATUS_HOOK)
STAGES = (ROUTING, *(channel.value for channel in Channel), *HOOKS)

ALONE = len(PRIORITIES)
"""The rank of rows whose workers keep dying. Each has a batch to itself."""
BATCH_SIZE = 1000
BATCH_BYTES = 16 * 1024 * 1024
"""Of contexts and attachments. The row that crosses this is a batch's last."""

_RELAY_SLOTS = 1
_KEPT_FOR_HIGH = 2
_KEPT_FOR_OTHER_LANES = 2
"""Each lane may always have one batch, and those must not come out of HIGH's slots."""


class Lane(NamedTuple):
    stage: str
    rank: int

    @property
    def batch_size(self) -> int:
        return 1 if self.rank == ALONE else BATCH_SIZE

    @property
    def share(self) -> "Lane":
        """MEDIUM and LOW draw on one share of the slots."""
        return Lane(self.stage, 1) if self.rank == 2 else self


LANES = tuple(Lane(stage, rank) for rank in range(ALONE + 1) for stage in STAGES)


class Batch(NamedTuple):
    id: str
    """Random, and never reused: it is also the token of the batch's lease."""
    lane: Lane


class Slots:
    """A share may grow only while it is smaller than what is left or, for bulk work, than twice that.

    So a busy or hanging channel gets about two thirds of the bulk slots, the next as much of the rest, and so on.
    """

    def __init__(self, total: int, held: Iterable[Lane]) -> None:
        self._total = total
        self._held = Counter(lane.share for lane in held)

    def has_room(self, lane: Lane) -> bool:
        free = self._total - _RELAY_SLOTS - self._held.total() - (_KEPT_FOR_HIGH if lane.rank else 0)
        if lane.rank and lane.stage == ROUTING:  # it is all computing, and a few keep every channel fed
            free = min(free, self._total // 6)
        elif lane.rank:
            free = 2 * free if free > _KEPT_FOR_OTHER_LANES else 0
        return self._held[lane.share] < max(free, 1)

    def take(self, lane: Lane) -> None:
        self._held[lane.share] += 1
