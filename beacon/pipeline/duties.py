"""What a worker can be asked to do: a step for each stage's batches, and duties that come round."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from beacon.enums import Channel
from beacon.errors import DatabaseError, trace
from beacon.lanes import DEAD_LETTERS, ROUTING, STATUS_HOOK
from beacon.pipeline.delivery import deliver
from beacon.pipeline.fan_out import route
from beacon.pipeline.hooks import announce, report_statuses
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.turn import Retry
from beacon.pipeline.upkeep import keep_up
from beacon.settings import Settings

log = logging.getLogger("beacon")

TICK = 1.0
"""How often a relay takes its turn."""
SLOTS = min(10 + 2 * (os.cpu_count() or 1), 32)
"""A worker's processes. Most wait on the network, and some must stay free for HIGH; see beacon.lanes.Slots."""


class Limits(NamedTuple):
    """Seconds until host code that hangs is interrupted, and until it is killed if it won't stop."""

    soft: float
    hard: float


class Step(NamedTuple):
    name: str
    run: Callable[[Runtime, str], Retry | None]


class Duty(NamedTuple):
    name: str
    every: float
    run: Callable[[Runtime], None]
    limits: Limits


STEPS = {
    ROUTING: Step("beacon.route", route),
    DEAD_LETTERS: Step("beacon.dead_letters", announce),
    STATUS_HOOK: Step("beacon.status_hook", report_statuses),
    **{channel.value: Step(f"beacon.send_{channel}", deliver) for channel in Channel},
}

# A file is read through once before any row is applied, which for a huge one outlasts a lease.
_WATCH_LIMITS = Limits(6 * 3600, 6 * 3600 + 60)


def limits(settings: Settings) -> Limits:
    return Limits(max(settings.lease * 0.95, 5), max(settings.lease * 2, 10))


def duties(settings: Settings) -> list[Duty]:
    """All but the relay, which each kind of worker runs in its own way."""
    found = [Duty("beacon.upkeep", 2.0, keep_up, limits(settings))]
    if settings.watch.folder:
        from beacon.watch.folder_turn import watch_folder

        found.append(Duty("beacon.watch", 1.0, lambda runtime: watch_folder(runtime.beacon), _WATCH_LIMITS))
    return found


@contextmanager
def waiting_out(name: str) -> Iterator[None]:
    """Log a failure, and go on: PostgreSQL still holds the work. Others' errors may quote an address or a URL."""
    try:
        yield
    except DatabaseError as error:
        log.error("%s is waiting: %s", name, error)
    except ConnectionError:
        log.error("%s is waiting: the broker or the store of marks can't be reached", name)
    except Exception as error:
        log.error("%s failed: %s", name, trace(error))
