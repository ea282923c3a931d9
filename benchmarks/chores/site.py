"""The running system that the jobs share, and the ways to fill it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import click
import psycopg
import yaml

from beacon import Beacon, NotificationRequest
from beacon.embedded import Process
from beacon.encryption import generate_key
from benchmarks import deployment
from benchmarks.drain import follow
from benchmarks.sink import Sink

ROTATED = "rotated.yaml"
"""The config with its two keys the other way round."""

_TYPES = {
    "SHIPPED": {"channels": ["sms"]},
    "NOTE": {"channels": ["inbox"]},
    "COMMENT": {"channels": ["sms"], "digest": {"window": "500ms"}},
}
_TEMPLATES = {
    "note": {"inbox": {"title": "Shipped", "text": "${order}"}},
    "comment": {"sms": {"text": "${order}"}},
    "comment_digest": {"sms": {"text": "${items}"}},
}
_FILLED = "notification notification_status delivery_event inbox tally confirmed broadcast broadcast_count"


def install(folder: Path, database_url: str, broker_url: str, sink_url: str) -> Beacon:
    keys = [generate_key(), generate_key()]
    changes = {"types": _TYPES, "encryption-keys": keys}
    beacon = deployment.install(folder, database_url, broker_url, sink_url, **changes)
    for name, template in _TEMPLATES.items():
        (folder / "templates" / f"{name}.yaml").write_text(yaml.safe_dump(template))
    settings = yaml.safe_load((folder / "beacon.yaml").read_text())
    (folder / ROTATED).write_text(yaml.safe_dump(settings | {"encryption-keys": keys[::-1]}))
    return beacon


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise click.ClickException(f"{what}: expected {wanted!r:.200}, and found {found!r:.200}")


@dataclass
class Site:
    beacon: Beacon
    database: psycopg.Connection
    workers: list[Process]
    sink: Sink
    _heard: Counter[tuple[str, str]] = field(default_factory=Counter)

    def clear(self) -> None:
        """Empty the tables. Each is locked in a transaction of its own, so this can't deadlock with upkeep."""
        for table in _FILLED.split():
            self.database.execute(f"TRUNCATE beacon.{table}")
        self.database.execute("UPDATE beacon.pruning SET place = 0, due_at = 'infinity'")

    def value(self, query: str) -> int:
        return self.database.execute(query).fetchone()[0]

    def send(self, requests: Iterable[NotificationRequest]) -> float:
        """Send them in one transaction, and return when it began to commit."""
        requests = iter(requests)
        with self.database.transaction():
            while some := list(islice(requests, 10_000)):
                self.beacon.send_many(self.database, some)
            return time.monotonic()

    def wait_for(self, count: Callable[[], int], target: int) -> None:
        follow(count, target, self.workers)

    def sent(self) -> int:
        """How many deliveries have ever been recorded as sent. It is cheap to ask."""
        return self.value("SELECT coalesce(sum(count), 0)::bigint FROM beacon.activity WHERE status = 'SENT'")

    def wait_until_idle(self) -> None:
        """Until nothing is open. The tables are asked in one snapshot, so nothing slips between them."""
        open_work = " OR ".join(
            f"EXISTS (SELECT FROM beacon.{table})" for table in ("batch", "outbox", "notification_queue")
        )
        self.wait_for(lambda: not self.value(f"SELECT {open_work}"), True)

    def new_messages(self) -> Counter[tuple[str, str]]:
        """What the sink has received since this was last asked."""
        before, self._heard = self._heard, self.sink.messages()
        return self._heard - before
