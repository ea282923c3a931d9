"""Time OTPs from the host's commit to the provider: idle, beside a hanging channel, and behind a backlog."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import psutil

from benchmarks import deployment, workload
from benchmarks.figures import Effort, Goal, Table
from benchmarks.sink import Sink
from benchmarks.system import System, running

_FIRST_CODE = 5_000_000
"""Codes go to the users numbered from here, and other work to those below."""
_BACKENDS = {
    "redis": "Redis",
    "postgresql": "PostgreSQL alone",
    "rabbitmq": "RabbitMQ",
    "kafka": "Kafka's mock",
}


def time_codes(system: System, count: int, until: Callable[[], bool] = lambda: False) -> dict[str, float]:
    """Milliseconds from just before each OTP's commit until the sink has it. The gaps are random."""
    committed = {}
    for number in range(_FIRST_CODE, _FIRST_CODE + count):
        time.sleep(random.uniform(0.02, 0.08))
        system.beacon.send(system.host, deployment.request(number, "OTP"))
        committed[workload.address(number)] = time.monotonic()
        system.host.commit()
        if until():
            break
    time.sleep(2)
    arrived = system.sink.times(list(committed))
    if len(arrived) < len(committed):
        raise click.ClickException(f"{len(committed) - len(arrived)} codes had not arrived after 2 s")
    waits = [(arrived[address] - at) * 1000 for address, at in committed.items()]
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    return {"codes": len(waits), "p50": cuts[49], "p99": cuts[98]}


def idle_cpu(seconds: float) -> float:
    """The percentage of one core that PostgreSQL, the broker, beat and the worker take together."""
    processes = psutil.Process().children(recursive=True)

    def used() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in processes if each.is_running())

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds * 100


def idle(backend: str, count: int) -> dict[str, float]:
    with running(backend) as system:
        return time_codes(system, count) | {"cpu": idle_cpu(6)}


def behind_backlog(size: int) -> dict[str, float]:
    with running() as system:
        system.load(size, "OFFER")
        system.host.commit()
        return time_codes(system, size, until=lambda: system.arrived() >= size)


def beside_hanging_email(count: int) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as name,
        Sink(3600, Path(name, "sink.log")) as silent,
        running(email_url=silent.url) as system,
    ):
        system.load(20_000, "NEWS")
        system.host.commit()
        figures = time_codes(system, count)
        silent.stop()  # or the worker would wait out its time-outs before it stopped
        return figures


def run(effort: Effort) -> list[Table]:
    count, backlog = max(effort.size(120), 20), effort.size(1_000_000)
    cases = {f"Idle, on {label}": partial(idle, backend, count) for backend, label in _BACKENDS.items()}
    cases["Holding 20,000 emails for a provider that hangs"] = partial(beside_hanging_email, count)
    cases[behind := f"Draining {backlog:,} LOW SMS"] = partial(behind_backlog, backlog)
    found = {case: effort.medians(measure) for case, measure in cases.items()}
    rows = [
        [
            case,
            f"{got['codes']:,.0f}",
            f"{got['p50']:.0f} ms",
            f"{got['p99']:.0f} ms",
            f"{got['cpu']:.1f}%" if "cpu" in got else "",
        ]
        for case, got in found.items()
    ]
    rest = found["Idle, on Redis"]
    goals = [
        Goal("Commit to provider when idle, p50", rest["p50"], "{:.0f} ms", most=25),
        Goal("Commit to provider when idle, p99", rest["p99"], "{:.0f} ms", most=100),
        Goal("The idle system", rest["cpu"], "{:.1f}% of a core", most=5),
        Goal(f"An OTP behind {backlog:,} LOW, p99", found[behind]["p99"], "{:.0f} ms", most=250),
    ]
    header = ["The system is", "Codes", "p50", "p99", "Use of one core"]
    return [
        Table("latency", header, [rows[0], *rows[len(_BACKENDS) :]], goals),
        Table("backends-latency", header, rows[: len(_BACKENDS)]),
    ]
