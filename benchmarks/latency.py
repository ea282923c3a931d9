"""Time single notifications from the host's commit to the provider, on an idle system."""

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click
import psutil
import psycopg

from beacon import Beacon
from beacon.embedded import Postgres, Redis
from benchmarks import deployment, workload
from benchmarks.sink import Sink


class Running(NamedTuple):
    beacon: Beacon
    host: psycopg.Connection
    sink: Sink


@contextmanager
def running(**settings: object) -> Iterator[Running]:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-latency-") as name,
        Postgres() as postgres,
        Redis() as redis,
        Sink(0, Path(name, "sink.log")) as sink,
    ):
        beacon = deployment.install(Path(name), postgres.url, redis.url, sink.url, **settings)
        with deployment.workers(Path(name), postgres.url), psycopg.connect(postgres.url) as host:
            yield Running(beacon, host, sink)


def time_codes(system: Running, count: int, first: int = 0) -> list[float]:
    """Milliseconds from just before each OTP's commit until the sink has it. They are sent at random moments."""
    committed = {}
    for number in range(first, first + count):
        time.sleep(random.uniform(0.02, 0.12))
        system.beacon.send(system.host, deployment.request(number, "OTP"))
        committed[workload.address(number)] = time.monotonic()
        system.host.commit()
    time.sleep(2)
    arrived = system.sink.times(list(committed))
    if len(arrived) < count:
        raise click.ClickException(f"{count - len(arrived)} of {count} codes had not arrived after 2 s")
    return [(arrived[address] - at) * 1000 for address, at in committed.items()]


def summary(milliseconds: list[float]) -> str:
    cuts = statistics.quantiles(milliseconds, n=100, method="inclusive")
    return f"p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms, slowest {max(milliseconds):.0f} ms"


def idle_cpu(seconds: float) -> float:
    """The share of one core that PostgreSQL, Redis, beat and the worker take together."""

    def used() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


@click.command(help=__doc__)
@click.option("--count", default=300, show_default=True)
def main(count: int) -> None:
    with running() as system:
        click.echo(
            f"Commit to provider, idle, {count} codes from a cold start: {summary(time_codes(system, count))}"
        )
        click.echo(f"Idle CPU: {idle_cpu(10):.1%} of one core")


if __name__ == "__main__":
    main()
