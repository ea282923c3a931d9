"""Drain a backlog of SMS through each contender's real workers.

Every run has a fresh PostgreSQL, broker and sink. The backlog is loaded and the workers are booted first.
The clock runs from their release until the last status is in PostgreSQL. A run fails unless the sink
received each message exactly once, with the right text.
"""

import tempfile
import time
from pathlib import Path

import click
import psycopg

from beacon.embedded import Postgres
from benchmarks import contenders
from benchmarks.figures import Effort, Goal, Table
from benchmarks.sink import Sink
from benchmarks.system import check_exactly_once, follow
from tests.servers import BACKENDS

_CONTENDERS = {
    "Beacon": ("beacon", "redis", 100_000),
    "Beacon on PostgreSQL alone": ("beacon", "postgresql", 100_000),
    "Beacon on RabbitMQ": ("beacon", "rabbitmq", 100_000),
    "Beacon on Kafka's mock": ("beacon", "kafka", 100_000),
    "pgqueuer": ("pgqueuer", "postgresql", 100_000),
    "A Celery task per message": ("celery", "redis", 20_000),  # its rate is steady, and it is slow
}
_DELAYS = {"at once": 0.0, "after 100 ms": 0.1}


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


def run(effort: Effort) -> list[Table]:
    rates = effort.medians(
        lambda: {
            (label, answer): measure(name, effort.size(messages), delay, backend)
            for answer, delay in _DELAYS.items()
            for label, (name, backend, messages) in _CONTENDERS.items()
        }
    )
    comparisons = [
        ("Beacon", "pgqueuer", "pgqueuer", 2),
        ("Beacon", "A Celery task per message", "a Celery task each", 7),
        ("Beacon on PostgreSQL alone", "pgqueuer", "pgqueuer", 1.5),
    ]
    goals = [
        Goal(
            f"Drain SMS{ours.removeprefix('Beacon')}, answered {answer}",
            rates[ours, answer] / rates[peer, answer],
            f"{{:.2f}} times {called}",
            least=least,
        )
        for ours, peer, called, least in comparisons
        for answer in _DELAYS
    ]
    header = ["SMS a second", *(f"Answered {answer}" for answer in _DELAYS)]
    rows = {label: [label, *(f"{rates[label, answer]:,.0f}" for answer in _DELAYS)] for label in _CONTENDERS}
    others = [rows.pop(label) for label in _CONTENDERS if label.startswith("Beacon on")]
    return [
        Table("drain", header, list(rows.values()), goals),
        Table("backends-rate", header, [["Beacon on Redis", *rows["Beacon"][1:]], *others]),
    ]
