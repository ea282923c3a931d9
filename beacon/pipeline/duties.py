"""What a worker can be asked to do: a step for each stage's batches, and duties that come round."""

from collections.abc import Callable
from typing import NamedTuple

from beacon.enums import Channel
from beacon.lanes import DEAD_LETTERS, ROUTING, STATUS_HOOK
from beacon.pipeline.delivery import deliver
from beacon.pipeline.fan_out import route
from beacon.pipeline.hooks import announce, report_statuses
from beacon.pipeline.relay import Relay
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Retry
from beacon.pipeline.upkeep import keep_up
from beacon.ports import QueueBackend
from beacon.settings import Settings


class Step(NamedTuple):
    name: str
    run: Callable[[Runtime, str], Retry | None]


class Duty(NamedTuple):
    name: str
    every: float
    run: Callable[[Runtime, QueueBackend], None]
    time_limit: float | None = None
    """By default, about a lease."""


STEPS = {
    ROUTING: Step("beacon.route", route),
    DEAD_LETTERS: Step("beacon.dead_letters", announce),
    STATUS_HOOK: Step("beacon.status_hook", report_statuses),
    **{channel.value: Step(f"beacon.send_{channel}", deliver) for channel in Channel},
}


def duties(settings: Settings) -> list[Duty]:
    found = [
        Duty("beacon.relay", 1.0, lambda runtime, backend: Relay(runtime, backend).run()),
        Duty("beacon.upkeep", 2.0, lambda runtime, _: keep_up(runtime)),
    ]
    if settings.watch.folder:
        from beacon.watch.ingest import watch_folder

        # A file is read through once before any row is applied, which for a huge one outlasts a lease.
        found.append(Duty("beacon.watch", 1.0, lambda runtime, _: watch_folder(runtime.beacon), 6 * 3600))
    return found
