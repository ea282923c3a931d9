"""A whole running Beacon, with a host to commit to it and a sink to receive from it."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import psycopg

from beacon import Beacon
from beacon.embedded import Postgres, Process
from benchmarks import deployment, workload
from benchmarks.sink import Sink
from tests.servers import BACKENDS

_STALL_SECONDS = 60
_IN_BATCHES = "SELECT count(*) FROM beacon.batch"


@dataclass
class System:
    beacon: Beacon
    host: psycopg.Connection
    sink: Sink
    workers: list[Process]
    sent: int = 0
    """The messages so far are those numbered below this."""

    def load(self, count: int, type: str = "SHIPPED") -> None:
        """Write the next messages, and leave them to be committed."""
        end = self.sent + count
        for start in range(self.sent, end, 10_000):
            numbers = range(start, min(start + 10_000, end))
            self.beacon.send_many(self.host, (deployment.request(number, type) for number in numbers))
        self.sent = end

    def arrived(self) -> int:
        return self.sink.arrivals()["requests"]

    def catch_up(self) -> None:
        """Wait until all have arrived, and their batches are settled."""
        follow(self.arrived, self.sent, self.workers)
        with self.beacon.database.connect() as database:
            follow(lambda: not database.execute(_IN_BATCHES).fetchone()[0], 1, self.workers)

    def drain(self, count: int) -> float:
        """Messages a second, from a backlog's commit until its last status is recorded."""
        self.load(count)
        with self.beacon.database.connect() as database:
            database.execute("CHECKPOINT")
        started = time.monotonic()
        self.host.commit()
        self.catch_up()
        return count / (time.monotonic() - started)

    def check(self) -> None:
        check_exactly_once(self.sink.messages(), self.sent)


@contextmanager
def running(backend: str = "redis", **settings: object) -> Iterator[System]:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-bench-") as name,
        Postgres() as postgres,
        BACKENDS[backend]() as broker,
        Sink(0, Path(name, "sink.log")) as sink,
        closing(
            deployment.install(Path(name), postgres.url, broker and broker.url, sink.url, **settings)
        ) as beacon,
        deployment.workers(beacon) as workers,
        psycopg.connect(postgres.url) as host,
    ):
        yield System(beacon, host, sink, workers)


def follow(count: Callable[[], int], target: int, workers: list[Process]) -> None:
    """Wait for `count` to reach `target`, for as long as it keeps rising."""
    best, rose_at = 0, time.monotonic()
    while (now := count()) < target:
        if now > best:
            best, rose_at = now, time.monotonic()
        stalled = time.monotonic() - rose_at > _STALL_SECONDS
        if stalled or not all(worker.running for worker in workers):
            problems = (worker.failure(f"stopped at {now} of {target}") for worker in workers)
            raise click.ClickException("\n".join(map(str, problems)))
        time.sleep(0.02)


def check_exactly_once(received: Counter[tuple[str, str]], messages: int) -> None:
    expected = Counter(map(workload.expected, range(messages)))
    if received != expected:
        raise click.ClickException(
            f"The sink missed {(expected - received).total()} messages, "
            f"and got {(received - expected).total()} repeated or wrong ones"
        )
