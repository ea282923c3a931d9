"""Drain a backlog of SMS through each contender's real workers, and print their rates.

Every run has a fresh PostgreSQL, Redis and sink. The backlog is loaded and the workers are booted first.
The clock runs from their release until the last status is in PostgreSQL. A run fails unless the sink
received each message exactly once, with the right text.
"""

import resource
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click
import psycopg

from beacon.embedded import Postgres, Process
from benchmarks import contenders, workload
from benchmarks.sink import Sink
from tests.servers import BACKENDS

STALL_SECONDS = 60


def measure(name: str, messages: int, delay: float, backend: str = "redis") -> float:
    """One run's messages per second."""
    with (
        tempfile.TemporaryDirectory(prefix="beacon-drain-") as folder,
        Postgres() as postgres,
        BACKENDS[backend]() as broker,
        Sink(delay, Path(folder, "sink.log")) as sink,
    ):
        trial = contenders.Trial(messages, delay, postgres.url, broker and broker.url, sink.url, Path(folder))
        with (
            contenders.load(name)(trial) as contender,
            psycopg.connect(postgres.url, autocommit=True) as database,
        ):
            database.execute("VACUUM ANALYZE")
            database.execute("CHECKPOINT")
            started = time.monotonic()
            contender.release()
            # The sink is cheap to ask, so the database is left alone until the very end.
            follow(lambda: sink.arrivals()["requests"], messages, contender.workers)
            follow(
                lambda: database.execute(contender.count_recorded).fetchone()[0], messages, contender.workers
            )
            seconds = time.monotonic() - started
        check_exactly_once(sink.messages(), messages)
        arrivals = sink.arrivals()
    if arrivals["first"] < started:
        raise click.ClickException(f"{name} began to send before the clock started")
    click.echo(
        f"{name}: {seconds:.2f} s, with arrivals from {arrivals['first'] - started:.2f} s "
        f"to {arrivals['last'] - started:.2f} s",
        err=True,
    )
    return messages / seconds


def follow(count: Callable[[], int], target: int, workers: list[Process]) -> None:
    """Wait for `count` to reach `target`, for as long as it keeps rising."""
    best, rose_at = 0, time.monotonic()
    while (now := count()) < target:
        if now > best:
            best, rose_at = now, time.monotonic()
        stalled = time.monotonic() - rose_at > STALL_SECONDS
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


def table(rates: dict[str, list[float]]) -> str:
    """A Markdown table of each contender's median rate, and its ratio to every other's."""
    medians = {name: statistics.median(runs) for name, runs in rates.items()}
    header = ["Contender", "Messages a second", "Range", *(f"Times {name}" for name in rates)]
    rows = [header, ["---", *["---:"] * (len(header) - 1)]]
    for name, runs in rates.items():
        ratios = [f"{medians[name] / other:.2f}" for other in medians.values()]
        rows.append([name, f"{medians[name]:,.0f}", f"{min(runs):,.0f} to {max(runs):,.0f}", *ratios])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--messages", type=click.IntRange(1, 1_000_000), default=50_000, help="Size of the backlog.")
@click.option("--runs", type=click.IntRange(1), default=3, help="Runs to take the median of.")
@click.option("--only", type=click.Choice(contenders.names()), multiple=True, help="A contender; repeatable.")
@click.option(
    "--delay",
    "delays",
    type=click.IntRange(0),
    multiple=True,
    default=[0, 100],
    help="Milliseconds that the sink takes to answer; repeatable.",
)
def main(messages: int, runs: int, only: tuple[str, ...], delays: tuple[int, ...]) -> None:
    # Each request in flight holds a socket, and the processes started here inherit this limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_000 if hard == resource.RLIM_INFINITY else min(10_000, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))

    for delay in delays:
        rates: dict[str, list[float]] = {name: [] for name in only or contenders.names()}
        for _ in range(runs):  # In turns, so that a busy spell falls on all alike.
            for name in rates:
                rates[name].append(measure(name, messages, delay / 1000))
        click.echo(f"\n{messages:,} messages, answered after {delay} ms, median of {runs}:\n")
        click.echo(table(rates))


if __name__ == "__main__":
    main()
