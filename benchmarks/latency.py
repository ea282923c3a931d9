"""Time OTPs from the host's commit to the provider: idle, beside a hanging channel, and behind a backlog."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click
import psutil
import psycopg

from beacon import Beacon
from beacon.embedded import Postgres
from benchmarks import deployment, workload
from benchmarks.sink import Sink
from tests.servers import BACKENDS

_CODES = 100_000
"""Codes go to the users numbered below this, and other work to those above."""


class Running(NamedTuple):
    beacon: Beacon
    host: psycopg.Connection
    sink: Sink


@contextmanager
def running(backend: str = "redis", **settings: object) -> Iterator[Running]:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-latency-") as name,
        Postgres() as postgres,
        BACKENDS[backend]() as broker,
        Sink(0, Path(name, "sink.log")) as sink,
    ):
        beacon = deployment.install(Path(name), postgres.url, broker and broker.url, sink.url, **settings)
        with deployment.workers(beacon), psycopg.connect(postgres.url) as host:
            yield Running(beacon, host, sink)


def time_codes(system: Running, count: int, until: Callable[[], bool] = lambda: False) -> list[float]:
    """Milliseconds from just before each OTP's commit until the sink has it. The gaps are random."""
    committed = {}
    for number in range(count):
        if until():
            break
        time.sleep(random.uniform(0.02, 0.08))
        system.beacon.send(system.host, deployment.request(number, "OTP"))
        committed[workload.address(number)] = time.monotonic()
        system.host.commit()
    time.sleep(2)
    arrived = system.sink.times(list(committed))
    if len(arrived) < len(committed):
        raise click.ClickException(f"{len(committed) - len(arrived)} codes had not arrived after 2 s")
    return [(arrived[address] - at) * 1000 for address, at in committed.items()]


def summary(milliseconds: list[float]) -> str:
    cuts = statistics.quantiles(milliseconds, n=100, method="inclusive")
    count, slowest = len(milliseconds), max(milliseconds)
    return f"p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms, slowest {slowest:.0f} ms, of {count} codes"


def idle_cpu(seconds: float) -> float:
    """The share of one core that PostgreSQL, Redis, beat and the worker take together."""

    def used() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def load(system: Running, count: int, type: str) -> None:
    for start in range(_CODES, _CODES + count, 10_000):
        numbers = range(start, min(start + 10_000, _CODES + count))
        system.beacon.send_many(system.host, (deployment.request(number, type) for number in numbers))
    system.host.commit()


def idle(count: int) -> None:
    with running() as system:
        click.echo(f"Idle, from a cold start: {summary(time_codes(system, count))}")
        click.echo(f"Idle CPU: {idle_cpu(10):.1%} of one core")


def behind_backlog(size: int) -> None:
    with running() as system:
        load(system, size, "OFFER")
        codes = time_codes(system, _CODES, until=lambda: system.sink.arrivals()["requests"] >= size)
        click.echo(f"While {size:,} LOW SMS drain: {summary(codes)}")


def beside_hanging_email(count: int) -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        Sink(3600, Path(name, "sink.log")) as silent,
        running(email_url=silent.url) as system,
    ):
        load(system, 20_000, "NEWS")
        click.echo(f"With 20,000 emails for a provider that hangs: {summary(time_codes(system, count))}")


@click.command(help=__doc__)
@click.option("--count", default=300, show_default=True, help="Codes to time.")
@click.option("--backlog", "backlogs", default=[100_000], multiple=True, show_default=True)
def main(count: int, backlogs: list[int]) -> None:
    idle(count)
    beside_hanging_email(count)
    for size in backlogs:
        behind_backlog(size)


if __name__ == "__main__":
    main()
