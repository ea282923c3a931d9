"""The relay: it watches for due work, and publishes it in batches as slots come free.

It runs none of the host's code and calls no provider, so nothing can hang it.
"""

import time
from collections.abc import Callable

from beacon.lanes import ALONE, LANES, Batch, Lane, Slots
from beacon.pipeline.conflicts import keep_conflicts
from beacon.pipeline.rescue import rescue
from beacon.pipeline.runtime import Runtime
from beacon.store import admission, cluster, history, queue
from beacon.store.queue import OUTBOX

_LONGEST_RUN = 1.5
"""A tick comes each second and relieves the relay before it; this covers a late one."""
_IDLE_PAUSE = 0.016
_EAGER_PAUSE = 0.002
_QUICK_TO_TAKE = 200
_RESCUE_EVERY = 0.5
_STAY_BUSY = _RESCUE_EVERY + 0.1
_IDLE_SWEEP = 0.2
_SWEEP_SHARE = 0.05
"""The share of its time that the relay may spend reading each lane from its start."""

_OUTBOXES = tuple(Lane(OUTBOX, rank) for rank in range(ALONE))
_WATCHED = (*LANES, *_OUTBOXES)


class Relay:
    def __init__(
        self, runtime: Runtime, publish: Callable[[Batch], None], own_slots: Callable[[], Slots] | None = None
    ) -> None:
        """Relays take turns to fill all workers' slots. One with `own_slots` fills only those, and never yields."""
        self._runtime = runtime
        self._publish = publish
        self._own_slots = own_slots
        self._turn = 0
        self._slots = 1
        self._pause = _IDLE_PAUSE
        self._starts: dict[Lane, float] = {}
        self._served: dict[Lane, float] = {}
        self._next_sweep = 0.0
        self._next_rescue = 0.0
        self._busy_until = 0.0

    def run(self) -> None:
        """Keep looking until the next tick's relay takes over."""
        self.take_turn()
        # With very few slots, staying would starve the work that it publishes.
        until = time.monotonic() + (_LONGEST_RUN if self._slots > 2 else 0)
        while (pause := self.poll()) is not None and time.monotonic() < until:
            time.sleep(pause)

    def take_turn(self) -> None:
        with self._runtime.database.transaction() as transaction:
            self._turn, self._slots = cluster.next_turn(transaction)
            history.relay_ran(transaction, status_hook=self._runtime.settings.status_hook is not None)

    def poll(self) -> float | None:
        """Look once, and publish. Returns how soon to look again, or None if another relay has taken over."""
        look = self._look()
        if look.turn != self._turn and not self._own_slots:
            return None
        soon = self._dispatch(look.heads) if look.heads else None
        if time.monotonic() >= self._next_rescue:
            self._next_rescue = time.monotonic() + _RESCUE_EVERY
            if in_flight := self._in_flight():
                self._busy_until = time.monotonic() + _STAY_BUSY
            self._take_back([each for each in in_flight if each.overdue])
        self._pause = min(max(self._pause * 1.3, _EAGER_PAUSE), _IDLE_PAUSE) if soon is None else soon
        return self._pause

    def _look(self) -> queue.Look:
        """Look from where each lane was last seen, and sweep from the start as often as is cheap.

        Rows commit out of order, so only the sweep is sure. But an old snapshot keeps deleted rows in the
        indexes, and then sweeping every time would take all of ours. When nothing is under way, urgent work
        can only come through the outbox, so the other lanes are left to the sweeps.
        """
        started = time.monotonic()
        sweep, busy = started >= self._next_sweep, started < self._busy_until
        lanes = _WATCHED if sweep or busy else _OUTBOXES
        with self._runtime.database.autocommit() as connection:
            look = queue.look(connection, {lane: 0.0 if sweep else self._starts[lane] for lane in lanes})
        if sweep:
            rest = min((time.monotonic() - started) / _SWEEP_SHARE, 1.0)
            self._next_sweep = started + (rest if busy else max(rest, _IDLE_SWEEP))
        if look.heads:
            self._busy_until = started + _STAY_BUSY
        self._starts |= {lane: min(look.heads.get(lane, look.at) - 0.001, look.at - 1) for lane in lanes}
        return look

    def _dispatch(self, heads: dict[Lane, float]) -> float | None:
        """Publish what there is room for. If there was any, returns how soon to look again."""
        if self._own_slots:
            slots = self._own_slots()
        else:
            slots = Slots(self._slots, (each.batch.lane for each in self._in_flight() if not each.overdue))
        pause = None
        # Within a rank, the lane that was served longest ago goes first.
        for lane in sorted(heads, key=lambda lane: (lane.rank, self._served.get(lane, 0))):
            if slots.has_room(queue.worker_lane(lane)):
                batch, size = self._take(lane, heads[lane])
                self._served[lane] = time.monotonic()
                if batch:
                    slots.take(batch.lane)
                    self._publish(batch)
                if size < self._runtime.batch_size(lane):
                    # A small batch comes back at once for its next stage, and someone may be waiting for it.
                    pause = _EAGER_PAUSE if pause is None else pause
                    continue
                pause = 0.0
                if size > _QUICK_TO_TAKE:  # something urgent may have come meanwhile
                    break
        return pause

    def _in_flight(self) -> list[queue.InFlight]:
        with self._runtime.database.autocommit() as connection:
            return queue.in_flight(connection)

    def _take(self, lane: Lane, head: float) -> tuple[Batch | None, int]:
        with self._runtime.database.transaction() as transaction:
            if lane.stage == OUTBOX:
                ids, twins = admission.take(transaction, lane.rank, head, lane.batch_size)
                keep_conflicts(transaction, self._runtime.payloads, twins)
            else:
                ids, twins = queue.take_due(transaction, lane, head, self._runtime.batch_size(lane)), []
            batch = queue.add_batch(transaction, queue.worker_lane(lane), ids, head) if ids else None
        return batch, len(ids) + len(twins)

    def _take_back(self, overdue: list[queue.InFlight]) -> None:
        if lost := [each.batch for each in overdue if not each.leased]:
            with self._runtime.database.transaction() as transaction:
                queue.requeue_if_not_started(transaction, lost)
        for batch in (each.batch for each in overdue if each.leased):
            rescue(self._runtime, batch)
