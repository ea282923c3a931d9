"""Taking over a batch whose lease ran out."""

import logging
import time

from beacon.lanes import HOOKS, ROUTING, Batch
from beacon.message import Outcome, Verdict
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.sending import attempts_from_marks
from beacon.pipeline.turn import Turn
from beacon.ports import Marks
from beacon.settlement import Delivery, Settlement, decisive
from beacon.store import leases

log = logging.getLogger("beacon")

_MARKS_LOST = Outcome(Verdict.UNKNOWN, "its worker stopped, and its marks were lost")


def rescue(runtime: Runtime, batch: Batch) -> None:
    """Fence the holder, in case it is only frozen, then settle each row by its marks."""
    stage = batch.lane.stage
    marks = Marks({}, complete=True) if stage in (ROUTING, *HOOKS) else runtime.marks.fence(batch.id)
    with runtime.database.transaction() as transaction:
        lease = leases.current(transaction, batch.id)
        if lease is None:
            return
        turn = Turn(runtime, lease, time.monotonic())
        if stage in HOOKS:
            turn.settlements = [Settlement(id, due_at=lease.now) for id in lease.ids]
        else:
            turn.settlements = _from_marks(turn, leases.open_rows(transaction, lease), marks)
    log.warning("%s: took over an expired lease on %d rows", stage, len(lease.ids))
    turn.settle(retry=False)


def _from_marks(turn: Turn, deliveries: list[Delivery], marks: Marks) -> list[Settlement]:
    judge = turn.judge()
    attempts = attempts_from_marks(marks.values)
    settlements = []
    for delivery in deliveries:
        tried = attempts[delivery.id] + ([] if marks.complete else [(None, _MARKS_LOST)])
        settlement = judge.attempted(delivery, *decisive(tried)) if tried else judge.put_back(delivery)
        unanswered = not tried or settlement.doubts
        settlements.append(judge.crashed(delivery, settlement) if unanswered else settlement)
    return settlements
