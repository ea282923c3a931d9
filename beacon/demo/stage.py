"""Everything that the tour runs on: servers, a config folder, a worker, beat, `beacon serve` and the sandbox."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from shutil import copy, copytree
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
import yaml

from beacon import Beacon, NotificationRequest, NotificationResponse, NotificationStatus, Status
from beacon.demo.web import serve_process, wait_for_port
from beacon.embedded import Postgres, Process, Redis, celery_process, free_port, janitor, wait_until
from beacon.encryption import generate_key
from beacon.sandbox.sandbox import Sandbox

PATIENCE = 30.0
"""Seconds to wait for anything that should happen at once."""

_MATCH_KEYS = """
SELECT key FROM beacon.outbox WHERE type = 'ITEM_MATCH'
UNION SELECT key FROM beacon.notification WHERE type = 'ITEM_MATCH'
"""
_TEMPLATES = Path(__file__).parent.parent / "starter" / "templates"


@dataclass
class Stage:
    config: Path
    beacon: Beacon
    sandbox: Sandbox
    processes: list[Process]
    dashboard_url: str
    """It holds the login, which is made for this run alone."""

    def transaction(self) -> psycopg.Connection[Any]:
        """The application's own connection. A `with` block commits it, or rolls it back on an error."""
        return psycopg.connect(self.beacon.settings.database_url.get_secret_value())

    def commit(self, request: NotificationRequest) -> NotificationResponse:
        with self.transaction() as transaction:
            return self.beacon.send(transaction, request)

    def reached(self, key: str, status: Status) -> NotificationStatus:
        """Wait until a notification has `status`."""

        def found() -> NotificationStatus | None:
            self.require_running()
            now = self.beacon.status(key)
            return now if now and now.status is status else None

        return wait_until(found, PATIENCE, f"{key} to be {status}")

    def drop(self, file: Path) -> None:
        """Copy a file into the watched folder, and wait until its matches are all delivered."""
        waiting, done = (self.config.with_name("items") / name for name in ("IN", "OUT"))
        waiting.mkdir(parents=True, exist_ok=True)
        copy(file, waiting)
        wait_until(lambda: any(done.glob(f"*{file.stem}*")), PATIENCE, f"{file.name} to reach OUT")
        with self.transaction() as transaction:
            keys = transaction.execute(_MATCH_KEYS).fetchall()
        for (key,) in keys:
            self.reached(key, Status.SENT)

    def require_running(self) -> None:
        for process in self.processes:
            if not process.running:
                raise process.failure("has ended")


@contextmanager
def open_stage() -> Iterator[Stage]:
    """Reads no settings of the user's, and leaves no process or file behind."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="beacon-demo-")))
        janitor.watch_folder(str(folder))
        postgres = stack.enter_context(Postgres())
        redis = stack.enter_context(Redis())
        sandbox = stack.enter_context(Sandbox())

        config = folder / "beacon.yaml"
        port = free_port()
        public_url = f"http://127.0.0.1:{port}"
        token = token_hex(12)
        settings = {
            "database-url": postgres.create_database(),
            "broker-url": redis.url,
            "public-url": public_url,
            "admin-token": token,
            "encryption-keys": [generate_key()],
            "resolver": "beacon.demo.users:Preferences",
            "providers": sandbox.providers(folder, fallbacks=True),
            "watch": {"folder": "items", "settle": "300ms"},
        }
        config.write_text(yaml.safe_dump(settings, sort_keys=False))
        copytree(_TEMPLATES, folder / "templates")
        beacon = Beacon.from_config(config)
        stack.callback(beacon.close)
        beacon.migrate()

        dashboard_url = f"http://admin:{token}@127.0.0.1:{port}/dashboard/"
        stage = Stage(config, beacon, sandbox, [postgres.process, redis.process], dashboard_url)
        web = serve_process(config, port)
        for process in (celery_process("worker", config), celery_process("beat", config), web):
            stack.callback(process.kill)  # The data is about to go, so there is no work to finish.
            process.start()
            stage.processes.append(process)
        wait_for_port(web, port)
        sandbox.post_receipts_to(public_url)
        yield stage
