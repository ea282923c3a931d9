"""The relay: it watches for due work, and publishes it in batches as slots come free.

It runs none of the host's code and calls no provider, so nothing can hang it.
"""

import time
from collections.abc import Callable

from beacon.lanes import Batch, Lane, Slots
from beacon.pipeline.conflicts import keep_conflicts
from beacon.pipeline.lookout import Lookout
from beacon.pipeline.rescue import rescue
from beacon.pipeline.runtime import Runtime
from beacon.store import admission, cluster, queue
from beacon.store.queue import OUTBOX

_LONGEST_RUN = 1.5
"""A tick comes each second and relieves the relay before it; this covers a late one."""
_IDLE_PAUSE = 0.016
_EAGER_PAUSE = 0.002
_QUICK_TO_TAKE = 200
_RESCUE_EVERY = 0.5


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
        self._lookout = Lookout(runtime.database)
        self._served: dict[Lane, float] = {}
        self._next_rescue = 0.0

    @property
    def _stays(self) -> bool:
        """With very few slots, staying would starve the work that it publishes."""
        return self._slots > 2

    def run(self) -> None:
        """Keep looking until the next tick's relay takes over."""
        self.take_turn()
        until = time.monotonic() + (_LONGEST_RUN if self._stays else 0)
        while (pause := self.poll()) is not None and time.monotonic() < until:
            time.sleep(pause)

    def take_turn(self) -> None:
        with self._runtime.database.transaction() as transaction:
            self._turn, self._slots = cluster.next_turn(transaction)
            status_hook = self._runtime.settings.status_hook is not None
            handover, now = cluster.relay_ran(transaction, status_hook=status_hook)
        if self._stays:  # one that looks only once must look everywhere
            self._lookout.take_over(handover, now)

    def poll(self) -> float | None:
        """Look once, and publish. Returns how soon to look again, or None if another relay has taken over."""
        look = self._lookout.look()
        if look.turn != self._turn and not self._own_slots:
            return None
        soon = self._dispatch(look.heads) if look.heads else None
        if time.monotonic() >= self._next_rescue:
            self._next_rescue = time.monotonic() + _RESCUE_EVERY
            self._take_back()
        self._pause = min(max(self._pause * 1.3, _EAGER_PAUSE), _IDLE_PAUSE) if soon is None else soon
        return self._pause

    def _dispatch(self, heads: dict[Lane, float]) -> float | None:
        """Publish what there is room for. If there was any, returns how soon to look again."""
        if self._own_slots:
            slots = self._own_slots()
        else:
            with self._runtime.database.autocommit() as connection:
                slots = Slots(self._slots, queue.held_lanes(connection))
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

    def _take(self, lane: Lane, head: float) -> tuple[Batch | None, int]:
        with self._runtime.database.transaction() as transaction:
            if lane.stage == OUTBOX:
                ids, twins = admission.take(transaction, lane.rank, head, lane.batch_size)
                keep_conflicts(transaction, self._runtime.payloads, twins)
            else:
                ids, twins = queue.take_due(transaction, lane, head, self._runtime.batch_size(lane)), []
            batch = queue.add_batch(transaction, queue.worker_lane(lane), ids, head) if ids else None
        return batch, len(ids) + len(twins)

    def _take_back(self) -> None:
        with self._runtime.database.autocommit() as connection:
            if in_flight := queue.in_flight(connection):
                self._lookout.stay_busy()
        overdue = [each for each in in_flight if each.overdue]
        if lost := [each.batch for each in overdue if not each.leased]:
            with self._runtime.database.transaction() as transaction:
                queue.requeue_if_not_started(transaction, lost)
        for batch in (each.batch for each in overdue if each.leased):
            rescue(self._runtime, batch)
