"""Beacon as the benchmarks run it: default settings, and a worker and beat with no flags."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from beacon import Beacon, NotificationPreference, NotificationRequest
from beacon.brokers import Broker
from beacon.embedded import Process, beacon_process, celery_process, wait_until
from beacon.encryption import generate_key
from benchmarks import workload


class Preferences:
    def resolve(self, user_id: str) -> NotificationPreference:
        return NotificationPreference(user_id, f"user{user_id}@example.com", workload.address(int(user_id)))

    def resolve_all(self, user_ids: list[str]) -> list[NotificationPreference]:
        return [self.resolve(user_id) for user_id in user_ids]


def request(number: int, type: str = "SHIPPED") -> NotificationRequest:
    return NotificationRequest(
        idempotency_key=f"shipped-{number}", user_id=str(number), type=type, context=workload.context(number)
    )


def install(
    folder: Path,
    database_url: str,
    broker_url: str | None,
    sink_url: str,
    email_url: str = "",
    **changes: object,
) -> Beacon:
    twilio = {
        "name": "twilio",
        "account-sid": workload.ACCOUNT_SID,
        "auth-token": workload.AUTH_TOKEN,
        "from-number": workload.SENDER,
        "base-url": sink_url,
    }
    sendgrid = {
        "name": "sendgrid",
        "api-key": "key",
        "from-email": "shop@example.com",
        "base-url": email_url or sink_url,
    }
    settings = {
        "database-url": database_url,
        "broker-url": broker_url,
        "encryption-keys": [generate_key()],
        "resolver": f"{__name__}:Preferences",
        "types": {
            "SHIPPED": {"priority": "medium", "channels": ["sms"]},
            "OFFER": {"priority": "low", "channels": ["sms"]},
            "NEWS": {"priority": "medium", "channels": ["email"]},
        },
        "providers": {"sms": {"primary": twilio}, "email": {"primary": sendgrid}},
    }
    (folder / "beacon.yaml").write_text(yaml.safe_dump(settings | changes))
    (folder / "templates").mkdir()
    for name in ("shipped", "otp", "offer", "news"):
        (folder / "templates" / f"{name}.yaml").write_text(
            yaml.safe_dump(
                {"sms": {"text": workload.TEMPLATE}, "email": {"subject": "News", "text": workload.TEMPLATE}}
            )
        )
    beacon = Beacon.from_config(folder / "beacon.yaml")
    beacon.migrate()
    return beacon


@contextmanager
def workers(beacon: Beacon) -> Iterator[list[Process]]:
    config, env = beacon.folder / "beacon.yaml", {"PYTHONPATH": str(Path(__file__).parents[1])}
    if beacon.settings.broker.runs_celery:
        processes = [celery_process(what, config, env=env) for what in ("worker", "beat")]
    else:
        processes = [beacon_process(config, "worker", log=beacon.folder / "worker.log", env=env)]
    with ExitStack() as stack, beacon.database.connect() as database:
        for process in processes:
            stack.enter_context(process)
        wait_until(lambda: database.execute("SELECT 1 FROM beacon.worker").fetchone(), 60, "the relay")
        if beacon.settings.broker is Broker.KAFKA:
            time.sleep(6)  # a new consumer group is given its partitions after three seconds
        yield processes
