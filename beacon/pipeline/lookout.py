"""Finding each lane's oldest due row, at a cost that doesn't grow with the rows that were taken before it.

While any transaction stays open, taken rows remain in the indexes, and reading a lane from its start passes
over them all. So a lane is read from where it was last seen. But rows commit out of order, so sweeps reach
further back, each as often as is cheap. Only the one that reaches the start is sure.
"""

import math
import time
from contextlib import suppress

from msgspec import DecodeError, Struct, field, msgpack

from beacon.lanes import ALONE, LANES, Lane
from beacon.store import cluster, queue
from beacon.store.database import Database
from beacon.store.queue import OUTBOX

_OUTBOXES = tuple(Lane(OUTBOX, rank) for rank in range(ALONE))
_WATCHED = (*LANES, *_OUTBOXES)
_OVERLAP = {lane: 1.0 if lane.stage == OUTBOX or not lane.rank else 0.1 for lane in _WATCHED}
"""A row that commits within this many seconds of being written needs no sweep."""

_REACHES = (math.inf, 100.0, 10.0)
_SWEEP_SHARE = 0.03
"""Of the relay's time, for the sweeps of each reach."""
_BUSY_REST, _IDLE_REST, _LONGEST_REST = 0.02, 0.2, 10.0
_STAY_BUSY = 0.6
_COSTLY = 0.5
"""A sweep that earns a longer rest than this is not worth repeating for a new relay."""


class _Notes(Struct):
    """Times are the database's. Stale notes are safe: they only make a look begin further back."""

    at: float = 0.0
    starts: dict[Lane, float] = field(default_factory=dict)
    sweeps_due: list[float] = field(default_factory=lambda: [0.0] * len(_REACHES))


class Lookout:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._notes = _Notes()
        self._looked = self._busy_until = self._handed_over = 0.0

    def look(self) -> queue.Look:
        """When nothing is under way, urgent work can only come through the outbox; the rest waits for a sweep."""
        notes, began = self._notes, time.monotonic()
        now, busy = notes.at + began - self._looked, began < self._busy_until
        resting = [
            0 < due - now <= _LONGEST_REST + 1 for due in notes.sweeps_due
        ]  # the clock may be set back
        depth = None if all(resting) else resting.index(False)
        back_to = now if depth is None else max(now - _REACHES[depth], 0)
        lanes = _WATCHED if busy or depth is not None else _OUTBOXES
        with self._database.autocommit() as connection:
            look = queue.look(connection, {lane: min(notes.starts.get(lane, 0), back_to) for lane in lanes})
        notes.at, self._looked = look.at, began
        for lane in lanes:
            notes.starts[lane] = min(look.heads.get(lane, look.at) - 0.001, look.at - _OVERLAP[lane])
        if look.heads:
            self.stay_busy()
        if depth is not None:
            self._plan_sweeps(depth, time.monotonic() - began, _BUSY_REST if busy else _IDLE_REST)
        return look

    def stay_busy(self) -> None:
        self._busy_until = time.monotonic() + _STAY_BUSY

    def take_over(self, handover: bytes | None, now: float) -> None:
        if handover and not self._looked:
            with suppress(DecodeError):  # from a worker of another version
                self._notes = msgpack.decode(handover, type=_Notes)
                self._notes.at, self._looked = now, time.monotonic()
                self.stay_busy()

    def _plan_sweeps(self, depth: int, cost: float, least_rest: float) -> None:
        """A new relay begins each second, so costly plans are left where it will find them."""
        now, due = self._notes.at, self._notes.sweeps_due
        due[depth] = now + min(cost / _SWEEP_SHARE, _LONGEST_REST)
        due[depth:] = [max(each, now + least_rest) for each in due[depth:]]
        if due[0] > now + _COSTLY and (depth == 0 or now > self._handed_over + _COSTLY):
            self._handed_over = now
            with self._database.autocommit() as connection:
                cluster.hand_over(connection, msgpack.encode(self._notes))
