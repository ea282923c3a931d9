"""Drain a backlog on each channel, over plain HTTP and over TLS, and compare its cost with that of SMS.

The cost is the CPU time of the workers, beat, PostgreSQL and Redis, from the backlog's commit until its
last status is recorded. The sink's is left out. A run fails unless each message arrived once, with its own text.
"""

import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import click
import psutil
import psycopg
import trustme
from msgspec import json

from beacon import NotificationPreference
from beacon.embedded import Postgres, Redis
from beacon.sandbox.google_oauth import write_service_account
from benchmarks import deployment, emails, workload
from benchmarks.figures import Effort, Goal, Table
from benchmarks.sink import Sink
from benchmarks.system import System

_TYPES = {"sms": "SHIPPED", "email": "NEWS", "push": "PING"}
_LOADS = {"SMS": ["sms"], "Email, 20 kB of HTML": ["email"], "Push": ["push"], "Mixed": list(_TYPES)}
_TRANSPORTS = "plain HTTP", "TLS"


def _token(number: int) -> str:
    return f"{number:022}:APA91b{'x' * 134}"  # as long as a real one


class Preferences:
    def resolve(self, user_id: str) -> NotificationPreference:
        number = int(user_id)
        return NotificationPreference(
            user_id, f"user{number}@example.com", workload.address(number), push_tokens=[_token(number)]
        )

    def resolve_all(self, user_ids: list[str]) -> list[NotificationPreference]:
        return [self.resolve(user_id) for user_id in user_ids]


class _Channels(System):
    def arrived(self) -> int:
        return self.sink.arrivals()["messages"]

    def cpu_seconds(self) -> float:
        used = 0.0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):  # its time has passed to its parent
                used += 0 if process.pid == self.sink.pid else sum(process.cpu_times()[:4])
        return used

    def drain_on(self, channels: list[str], count: int, sent: dict[str, list[int]]) -> tuple[float, float]:
        """Messages a second, and CPU microseconds a message. The channels take turns."""
        numbers = range(self.sent, self.sent + count)
        self.sent += count
        for start in range(0, count, 10_000):
            requests = []
            for number in numbers[start : start + 10_000]:
                channel = channels[number % len(channels)]
                sent[channel].append(number)
                requests.append(deployment.request(number, _TYPES[channel]))
            self.beacon.send_many(self.host, requests)
        with self.beacon.database.connect() as database:
            database.execute("CHECKPOINT")
        used, started = self.cpu_seconds(), time.monotonic()
        self.host.commit()
        self.catch_up()
        return count / (time.monotonic() - started), (self.cpu_seconds() - used) / count * 1e6

    def check_all(self, sent: dict[str, list[int]]) -> None:
        emails.check(self.beacon, self.sink, "sendgrid", sent["email"])
        pushes = (json.decode(body)["message"] for body in self.sink.bodies("firebase"))
        received = self.sink.messages() + Counter((it["token"], it["notification"]["body"]) for it in pushes)
        expected = Counter(map(workload.expected, sent["sms"]))
        expected.update((_token(number), workload.expected(number)[1]) for number in sent["push"])
        if received != expected:
            raise click.ClickException("An SMS or a push was missed, repeated or wrong")


def _settings(folder: Path, url: str) -> dict[str, object]:
    twilio = {"account-sid": workload.ACCOUNT_SID, "auth-token": workload.AUTH_TOKEN}
    firebase = {"service-account-json": str(write_service_account(url, folder))}
    return {
        "resolver": "benchmarks.channels:Preferences",
        "public-url": emails.PUBLIC_URL,
        "types": {type: {"channels": [channel], "transactional": False} for channel, type in _TYPES.items()},
        "providers": {
            "sms": {"primary": {"name": "twilio", "base-url": url, "from-number": workload.SENDER, **twilio}},
            "email": {"primary": emails.provider("sendgrid", url)},
            "push": {"primary": {"name": "firebase", "base-url": url, **firebase}},
        },
    }


@contextmanager
def running(transport: str, delay: float = 0) -> Iterator[_Channels]:
    with tempfile.TemporaryDirectory(prefix="beacon-channels-") as name:
        folder, authority = Path(name), trustme.CA()
        authority.cert_pem.write_to_path(folder / "authority.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "sink.pem")
        with (
            patch.dict(os.environ, SSL_CERT_FILE=str(folder / "authority.pem"), no_proxy="127.0.0.1"),
            Postgres() as postgres,
            Redis() as redis,
            Sink(delay, folder / "sink.log", folder / "sink.pem" if transport == "TLS" else None) as sink,
            closing(
                deployment.install(folder, postgres.url, redis.url, sink.url, **_settings(folder, sink.url))
            ) as beacon,
        ):
            emails.write_template(folder, "NEWS")
            (folder / "templates" / "ping.yaml").write_text(f"push: {{text: '{workload.TEMPLATE}'}}")
            with deployment.workers(beacon) as workers, psycopg.connect(postgres.url) as host:
                yield _Channels(beacon, host, sink, workers)


def measure(count: int) -> dict[tuple[str, str, str], float]:
    figures = {}
    for transport in _TRANSPORTS:
        sent: dict[str, list[int]] = defaultdict(list)
        with running(transport) as system:
            system.drain_on(list(_TYPES), count // 2 + 1, sent)  # or the first load would pay for the start
            for load, channels in _LOADS.items():
                rate, cost = system.drain_on(channels, count, sent)
                figures |= {(load, transport, "rate"): rate, (load, transport, "cost"): cost}
            system.check_all(sent)
    return figures


def run(effort: Effort) -> list[Table]:
    figures = effort.medians(lambda: measure(effort.size(30_000)))
    rows, goals = [], []
    for transport in _TRANSPORTS:
        for load in _LOADS:
            rate, cost = figures[load, transport, "rate"], figures[load, transport, "cost"]
            of_sms = cost / figures["SMS", transport, "cost"]
            of_plain = cost / figures[load, _TRANSPORTS[0], "cost"]
            work = f"{load}, over {transport}"
            rows.append([work, f"{rate:,.0f}", f"{cost:.0f}", f"{of_sms:.2f}", f"{of_plain:.2f}"])
            if load != "SMS":
                goals.append(Goal(work, of_sms, "{:.2f} times the cost of SMS", most=1.5))
    header = ["Load", "Messages a second", "CPU µs a message", "Times SMS", "Times plain HTTP"]
    return [Table("channels", header, rows, goals)]
