"""Small duties that come round every few seconds. Each does a bounded amount of work."""

from beacon.pipeline.runtime import Runtime
from beacon.store import receipts


def keep_up(runtime: Runtime) -> None:
    receipts.match_early(runtime.database)
    receipts.prune_tokens(runtime.database)
