"""When the later steps of an escalation go."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from beacon.enums import Status
from beacon.errors import DatabaseUnavailable
from beacon.pipeline.turn import Turn
from beacon.routing import NEXT_STEP
from beacon.settlement import Delivery, Settlement, postponed
from beacon.store import leases
from beacon.store.leases import Step

_HOPEFUL = (Status.QUEUED, Status.SENT)


class Escalations:
    """A step goes once the one before has failed or had its time, and never once an earlier one got through."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._put_off: dict[int, list[Step]] = {}
        """For each step that must wait, the earlier steps as they stood when that was decided."""

    def due(self, deliveries: list[Delivery]) -> list[Delivery]:
        later = [each.id for each in deliveries if each.step]
        if not later:
            return deliveries
        steps = self._steps(later)
        return [each for each in deliveries if not each.step or self._goes(each, steps[each.id // 1000])]

    def wake_overtaken(self) -> None:
        """A step can't be woken while it is in a batch. So once it is queued again, look for what it missed."""
        if not self._put_off:
            return
        with suppress(DatabaseUnavailable):  # they still go on time
            steps = self._steps(self._put_off)
            if missed := [id for id, seen in self._put_off.items() if not set(seen) <= {*steps[id // 1000]}]:
                with self._turn.runtime.database.transaction() as transaction:
                    leases.wake(transaction, missed)

    def _steps(self, ids: Iterable[int]) -> dict[int, list[Step]]:
        found = defaultdict(list)
        with self._turn.runtime.database.transaction() as transaction:
            for step in leases.steps(transaction, {id // 1000 for id in ids}):
                found[step.id // 1000].append(step)
        return found

    def _goes(self, delivery: Delivery, steps: list[Step]) -> bool:
        turn, now = self._turn, self._turn.now
        own = next(each for each in steps if each.id == delivery.id)
        earlier = [each for each in steps if each.number < own.number]
        if any(each.status == Status.DELIVERED for each in earlier):
            turn.settlements.append(
                Settlement(delivery.id, Status.CANCELLED, "an earlier channel got through")
            )
            return False
        if own.reason != NEXT_STEP:  # it was let go in an earlier turn
            return True
        began = [
            max(each.since, now) if each.reason == NEXT_STEP else each.since
            for each in earlier
            if each.number == own.number - 1 and each.status in _HOPEFUL
        ]
        escalate = turn.kind(delivery).escalate
        if escalate and began and (until := max(began) + escalate.after) > now:
            turn.settlements.append(postponed(delivery, until, NEXT_STEP))
            self._put_off[delivery.id] = earlier
            return False
        delivery.since = turn.began[delivery.id] = now  # the next step's time counts from here
        return True
