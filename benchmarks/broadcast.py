"""Broadcast an email with 20 kB of HTML to every user, through real workers.

The clock runs from the commit until the last status is in PostgreSQL. Memory is the proportional set size
of the worker, its pool and beat, sampled every three seconds. A run fails unless each user got their own subject,
text, HTML and unsubscribe header, once.
"""

import statistics
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from beacon import BroadcastRequest
from beacon.embedded import Postgres, Process, Redis
from benchmarks import deployment, emails, workload
from benchmarks.figures import Effort, Goal, Table
from benchmarks.sink import Sink
from benchmarks.system import follow

_PROVIDERS = {"sendgrid": "SendGrid", "mailgun": "Mailgun"}
_RECORDED = "SELECT count(*) FROM beacon.notification_status WHERE status = 'SENT' AND channel = 'email'"


class Users:
    """An audience's name is its size."""

    def page(self, audience: str, after: str | None, limit: int) -> list[tuple[int, dict[str, str]]]:
        start = 0 if after is None else int(after) + 1
        return [(n, workload.context(n)) for n in range(start, min(start + limit, int(audience)))]


class _Memory:
    def __init__(self, workers: list[Process]) -> None:
        self._roots = [psutil.Process(worker.pid) for worker in workers]
        self._sampled = 0.0
        self.peak = 0

    def sample(self, every: float = 3) -> None:
        if time.monotonic() - self._sampled >= every:
            with suppress(psutil.NoSuchProcess):
                processes = [each for root in self._roots for each in (root, *root.children(recursive=True))]
                self.peak = max(self.peak, sum(each.memory_full_info().pss for each in processes))
            self._sampled = time.monotonic()


class _Run(NamedTuple):
    rate: float
    mebibytes: float


def measure(provider: str, users: int) -> _Run:
    with (
        tempfile.TemporaryDirectory(prefix="beacon-broadcast-") as name,
        Postgres() as postgres,
        Redis() as redis,
        Sink(0, Path(name, "sink.log")) as sink,
    ):
        settings = {
            "user-source": "benchmarks.broadcast:Users",
            "public-url": emails.PUBLIC_URL,
            "types": {"OFFER": {"priority": "low", "channels": ["email"]}},
            "providers": {"email": {"primary": emails.provider(provider, sink.url)}},
        }
        with closing(deployment.install(Path(name), postgres.url, redis.url, sink.url, **settings)) as beacon:
            emails.write_template(Path(name), "OFFER")
            with deployment.workers(beacon) as workers, psycopg.connect(postgres.url) as host:
                memory = _Memory(workers)

                def arrived() -> int:
                    memory.sample()
                    return sink.arrivals()["messages"]

                request = BroadcastRequest(idempotency_key="offer", type="OFFER", audience=str(users))
                beacon.broadcast(host, request)
                started = time.monotonic()
                host.commit()
                follow(arrived, users, workers)
                follow(lambda: host.execute(_RECORDED).fetchone()[0], users, workers)
                seconds = time.monotonic() - started
                memory.sample(every=0)
            emails.check(beacon, sink, provider, range(users))
    return _Run(users / seconds, memory.peak / 2**20)


def run(effort: Effort) -> list[Table]:
    users, tenth = effort.size(1_000_000), effort.size(100_000)
    small = {provider: measure(provider, tenth) for provider in _PROVIDERS}
    runs = [{provider: measure(provider, users) for provider in _PROVIDERS} for _ in range(effort.runs)]
    rows, goals = [], []
    for provider, label in _PROVIDERS.items():
        rate, peak = map(statistics.median, zip(*(each[provider] for each in runs), strict=True))
        rows.append([label, f"{rate:,.0f}", f"{small[provider].mebibytes:,.0f}", f"{peak:,.0f}"])
        goals.append(Goal(f"Broadcast by email, through {label}", rate, "{:,.0f} a second", least=20_000))
    header = ["Provider", "Users a second", f"Peak MiB, {tenth:,} users", f"Peak MiB, {users:,} users"]
    return [Table("broadcast", header, rows, goals)]
