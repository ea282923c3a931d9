"""Beacon as the benchmarks run it: default settings, and a worker and beat with no flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import yaml

from beacon import Beacon, NotificationPreference, NotificationRequest
from beacon.embedded import Process, celery_process, wait_until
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
    folder: Path, database_url: str, redis_url: str, sink_url: str, email_url: str = "", **changes: object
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
        "broker-url": redis_url,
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
def workers(folder: Path, database_url: str) -> Iterator[list[Process]]:
    env = {"PYTHONPATH": str(Path(__file__).parents[1])}
    with (
        celery_process("worker", folder / "beacon.yaml", log=folder / "worker.log", env=env) as worker,
        celery_process("beat", folder / "beacon.yaml", log=folder / "beat.log", env=env) as beat,
        psycopg.connect(database_url, autocommit=True) as database,
    ):
        wait_until(lambda: database.execute("SELECT 1 FROM beacon.worker").fetchone(), 60, "the relay")
        yield [worker, beat]
