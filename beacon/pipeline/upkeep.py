"""Small duties that come round every few seconds. Each does a bounded amount of work."""

from beacon.care import retention
from beacon.pipeline.runtime import Runtime
from beacon.store import broadcasts, cancellations, history, marks, receipts, tallies
from beacon.watch.store.subscriptions import prune_tombstones


def keep_up(runtime: Runtime) -> None:
    receipts.match_early(runtime.database)
    receipts.prune_tokens(runtime.database)
    for duty in (
        cancellations.mark_waiting,
        tallies.prune,
        marks.prune,
        history.merge_activity,
        broadcasts.merge_counts,
        prune_tombstones,
    ):
        with runtime.database.transaction() as transaction:
            duty(transaction)
    retention.prune(runtime.database, runtime.settings)
