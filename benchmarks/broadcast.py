"""Broadcast an SMS to every user through real workers, and print the rate and the workers' peak memory.

The clock runs from the commit until the last status is in PostgreSQL. Memory is the proportional set size
of the worker, its pool and beat, sampled each second. A run fails unless each user got their own text once.
"""

import tempfile
import time
from pathlib import Path

import click
import psutil
import psycopg

from beacon import BroadcastRequest, Status
from beacon.embedded import Postgres, Process, Redis
from benchmarks import deployment, workload
from benchmarks.drain import check_exactly_once, follow
from benchmarks.sink import Sink


class Users:
    """An audience's name is its size."""

    def page(self, audience: str, after: str | None, limit: int) -> list[tuple[int, dict[str, str]]]:
        start = 0 if after is None else int(after) + 1
        return [(n, workload.context(n)) for n in range(start, min(start + limit, int(audience)))]


class Memory:
    def __init__(self, workers: list[Process]) -> None:
        self._roots = [psutil.Process(worker.pid) for worker in workers]
        self._sampled = 0.0
        self.idle = self.peak = self._measure()

    def sample(self, every: float = 1) -> None:
        if time.monotonic() - self._sampled >= every:
            self.peak = max(self.peak, self._measure())

    def _measure(self) -> int:
        processes = [each for root in self._roots for each in (root, *root.children(recursive=True))]
        self._sampled = time.monotonic()
        return sum(each.memory_full_info().pss for each in processes)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--users", type=click.IntRange(1, 5_000_000), default=100_000, help="Size of the audience.")
def main(users: int) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-broadcast-") as name,
        Postgres() as postgres,
        Redis() as redis,
        Sink(0, Path(name, "sink.log")) as sink,
    ):
        source = {"user-source": "benchmarks.broadcast:Users"}
        beacon = deployment.install(Path(name), postgres.url, redis.url, sink.url, **source)

        def arrived() -> int:
            memory.sample()
            return sink.arrivals()["requests"]

        def recorded() -> int:
            return beacon.broadcast_progress("offer").deliveries.get(Status.SENT, 0)

        with deployment.workers(beacon) as workers:
            memory = Memory(workers)
            with psycopg.connect(postgres.url) as host:
                beacon.broadcast(
                    host, BroadcastRequest(idempotency_key="offer", type="OFFER", audience=str(users))
                )
            started = time.monotonic()
            follow(arrived, users, workers)
            follow(recorded, users, workers)
            seconds = time.monotonic() - started
            memory.sample(every=0)
        beacon.close()
        check_exactly_once(sink.messages(), users)
    click.echo(f"{users:,} users in {seconds:.1f} s: {users / seconds:,.0f} a second")
    click.echo(f"Workers' memory: {memory.idle >> 20} MiB at the start, {memory.peak >> 20} MiB at the peak")


if __name__ == "__main__":
    main()
