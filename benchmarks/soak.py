"""Twenty minutes of steady sending, watching memory and the hot tables.

For the second half another system takes the same load while a host's transaction stays open in it, and then
drains backlogs. The two share the wait, and only the drains are timed.
"""

import time
from contextlib import ExitStack

import psutil
import redis

from benchmarks.clutter import against_clean
from benchmarks.figures import Effort, Goal, Table
from benchmarks.system import System, running

_RATE = 500
_COMMITS_A_SECOND = 10
_SAMPLE_EVERY = 5
_HOT = """
SELECT sum(pg_total_relation_size('beacon.' || name))::float8
FROM unnest('{outbox, notification_queue, batch}'::text[]) AS name
"""
_SIZES = {"Worker and beat": 1.1, "Redis": 1.1, "Hot tables, with their indexes": 1.5}
"""With the growth that counts as flat. Steady growth would be 2, and tables swing between vacuums."""


def _sizes(system: System) -> list[float]:
    """In MiB, in the order of _SIZES. The processes' memory is their proportional set size."""
    pids = [pid for worker in system.workers for pid in (worker.pid, *worker.children())]
    with (
        redis.from_url(system.beacon.settings.broker_url.get_secret_value()) as broker,
        system.beacon.database.connect() as database,
    ):
        found = [
            sum(psutil.Process(pid).memory_full_info().pss for pid in pids),
            broker.info("memory")["used_memory"],
            database.execute(_HOT).fetchone()[0],
        ]
    return [size / 2**20 for size in found]


def _feed(systems: list[System], seconds: int) -> list[list[float]]:
    """Returns samples of the first system."""
    samples, began = [], time.monotonic()
    for step in range(seconds * _COMMITS_A_SECOND):
        time.sleep(max(0, began + step / _COMMITS_A_SECOND - time.monotonic()))
        for system in systems:
            system.load(_RATE // _COMMITS_A_SECOND)
            system.host.commit()
        if step % (_SAMPLE_EVERY * _COMMITS_A_SECOND) == 0:
            samples.append(_sizes(systems[0]))
    for system in systems:
        system.catch_up()
    return samples


def run(effort: Effort) -> list[Table]:
    half = max(effort.size(600), 2 * _SAMPLE_EVERY)
    with ExitStack() as stack:
        with running() as soaked:
            samples = _feed([soaked], half)
            pinned = stack.enter_context(running())
            forgotten = stack.enter_context(pinned.beacon.database.connect())
            forgotten.execute(
                "BEGIN; CREATE TABLE forgotten ()"
            )  # it has written, so vacuum must wait for it
            samples += _feed([soaked, pinned], half)
            soaked.check()
        held = against_clean(
            effort, pinned, "open-transaction", f"a transaction open for {half / 60:g} minutes"
        )
    quarter = len(samples) // 4
    peaks = {
        name: [max(sizes[n * quarter : (n + 1) * quarter]) for n in range(4)]
        for name, sizes in zip(_SIZES, zip(*samples, strict=True), strict=True)
    }
    header = ["Peak MiB", *(f"To minute {half * n / 120:g}" for n in range(1, 5))]
    rows = [[name, *(f"{peak:,.1f}" for peak in each)] for name, each in peaks.items()]
    goals = [
        Goal(
            f"Soak: {name.partition(',')[0]}",
            each[3] / each[1],
            "{:.2f} times the size at halfway",
            most=_SIZES[name],
        )
        for name, each in peaks.items()
    ]
    return [Table("soak", header, rows, goals), held]
