"""Digests, the inbox, replay, key rotation, erasure and pruning, each at three sizes.

One PostgreSQL, Redis, worker and beat serve every job, and the tables are emptied between jobs.
"""

import tempfile
from pathlib import Path

from beacon.embedded import Postgres, Redis
from benchmarks import deployment
from benchmarks.chores import jobs
from benchmarks.chores.site import Site, install
from benchmarks.figures import Effort, Goal, Table
from benchmarks.sink import Sink

SIZES = (1_000, 10_000, 100_000)
JOBS = (jobs.digests_for_many, jobs.digests_for_one, jobs.inbox, jobs.failed_broadcast)


def run(effort: Effort) -> list[Table]:
    sizes = [effort.size(size) for size in SIZES]
    with (
        tempfile.TemporaryDirectory(prefix="beacon-chores-") as folder,
        Postgres() as postgres,
        Redis() as redis,
    ):
        sink = Sink(0, Path(folder, "sink.log"))
        beacon = install(Path(folder), postgres.url, redis.url, sink.url)
        with deployment.workers(beacon) as workers, beacon.database.connect() as database, sink:
            site = Site(beacon, database, workers, sink)

            def measure() -> dict[tuple[str, int], float]:
                found = {}
                for job in JOBS:
                    for size in sizes:
                        site.clear()
                        found |= {(work, size): seconds for work, seconds in job(site, size)}
                return found

            seconds = effort.medians(measure)
        beacon.close()
    usual, large = sizes[1:]
    rows = [
        [
            work,
            *(_duration(seconds[work, size]) for size in sizes),
            f"{seconds[work, large] / seconds[work, usual]:.1f}",
        ]
        for work in dict.fromkeys(work for work, _ in seconds)
    ]
    pruning = Goal("Pruning", large / seconds[jobs.PRUNING, large], "{:,.0f} a second", least=20_000)
    header = ["Work", *(f"{size:,}" for size in sizes), "Growth in the last tenfold"]
    return [Table("chores", header, rows, [pruning])]


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.1f} ms"
