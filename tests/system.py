"""A host application's whole set-up, for tests to drive."""

import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from uuid import uuid4

import psycopg
import yaml
from sqlalchemy import create_engine

from beacon import Beacon, NotificationRequest, Status
from beacon.demo.web import serve_process, wait_for_port
from beacon.embedded import beacon_process, celery_process, free_port, wait_until
from beacon.encryption import generate_key
from beacon.sandbox import Sandbox
from tests.servers import BACKENDS

TYPES = "otp security_alert payment_failed system_alert payment_receipt order_confirmation promo engagement"
TEMPLATE = {
    "sms": {"text": "${text}"},
    "email": {"subject": "About ${text}", "text": "${text}", "html": "<p>${text}</p>"},
    "push": {"title": "News", "text": "${text}"},
}
OPEN = (Status.CREATED, Status.QUEUED)


def unique(prefix="key"):
    return f"{prefix}-{uuid4().hex[:12]}"


def new_phone():
    return f"+1415{random.SystemRandom().randrange(2_000_000, 10_000_000)}"


def new_email():
    return f"{unique('user')}@example.com"


class System:
    """Every built-in type's template renders `${text}`. Keyword arguments replace top-level settings.

    A setting may be a function of the system, and None removes it. With `receipts`, `web` runs
    `beacon serve` at `public_url` and the sandbox posts to it. `fallbacks` adds Termii and Mailgun.
    """

    def __init__(self, folder, postgres, backend="redis", receipts=False, fallbacks=False, **settings):
        self.folder, self.postgres, self._backend = folder, postgres, backend
        self.config = folder / "beacon.yaml"
        self.workers, self.beat = [], None
        self._receipts, self._fallbacks = receipts, fallbacks
        self._changes = settings
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self.database_url = self.postgres.create_database()
            self.broker = stack.enter_context(BACKENDS[self._backend]())
            self.sandbox = stack.enter_context(Sandbox())
            self.env = {"HOST_DATABASE_URL": self.database_url}
            shutil.copytree(Path(__file__).with_name("host"), self.folder, dirs_exist_ok=True)
            for name in TYPES.split():
                self.template(name, TEMPLATE)
            self.settings = {
                "database-url": self.database_url,
                "broker-url": self.broker and self.broker.url,
                "encryption-keys": [generate_key()],
                "resolver": "host_app:Preferences",
                "dead-letter-hook": "host_app:on_dead_letter",
                "lease": "6s",
                "hold-unknown": "200ms",
                "retry": {"attempts": 5, "first-delay": "100ms", "max-delay": "1s"},
                "providers": self.sandbox.providers(self.folder, self._fallbacks),
            }
            if self._receipts:
                port = free_port()
                self.public_url = self.settings["public-url"] = f"http://127.0.0.1:{port}"
            self.configure(**self._changes)
            stack.callback(lambda: self.beacon.close())
            self.beacon.migrate()
            self.sql("CREATE TABLE users (id text PRIMARY KEY, fields jsonb NOT NULL)")
            self.engine = create_engine(self.database_url.replace("postgresql:", "postgresql+psycopg:"))
            stack.callback(self.engine.dispose)
            if self._receipts:
                self.web = serve_process(self.config, port, env=self.env)
                stack.callback(self.web.kill)
                self.web.start()
                wait_for_port(self.web, port)
                self.sandbox.post_receipts_to(self.public_url)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def configure(self, **changes):
        """Rewrite the config file. Running workers keep the old settings until they are restarted."""
        for key, value in changes.items():
            self.settings[key.replace("_", "-")] = value(self) if callable(value) else value
        self.config.write_text(yaml.safe_dump(self.settings))
        if hasattr(self, "beacon"):
            self.beacon.close()
        self.beacon = Beacon.from_config(self.config)

    def template(self, name, sections):
        (self.folder / "templates").mkdir(exist_ok=True)
        (self.folder / "templates" / f"{name}.yaml").write_text(yaml.safe_dump(sections))

    def celery(self, what, *arguments):
        log = self.folder / f"{unique(what)}.log"
        return self._run(celery_process(what, self.config, *arguments, log=log, env=self.env))

    def _run(self, process):
        self._stack.callback(process.kill)
        process.start()
        return process

    def _start_worker(self, arguments):
        if self.beacon.settings.broker.runs_celery:
            return self.celery("worker", "-n", unique("worker"), *arguments)
        log = self.folder / f"{unique('worker')}.log"
        return self._run(beacon_process(self.config, "worker", *arguments, log=log, env=self.env))

    def start_workers(self, *arguments, count=1):
        """Start the backend's kind of workers, and beat if they need it, and wait until a relay has run."""
        if self.beacon.settings.broker.runs_celery:
            self.beat = self.celery("beat")
        self.workers += [self._start_worker(arguments) for _ in range(count)]
        self.worker = self.workers[-1]
        try:
            self.wait(lambda: self.sql("SELECT FROM beacon.worker") or not self.worker.running, "a relay", 60)
        finally:
            print(self.worker.output)
        assert self.worker.running

    def connect(self, **options):
        return psycopg.connect(self.database_url, **options)

    def sql(self, statement, *arguments):
        with self.connect() as connection:
            cursor = connection.execute(statement, arguments or None)
            return cursor.fetchall() if cursor.description is not None else cursor.rowcount

    def user(self, user_id=None, **fields):
        """Add or replace a user, with NotificationPreference's fields. Returns the id."""
        user_id = user_id or unique("user")
        self.sql(
            "INSERT INTO users VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET fields = excluded.fields",
            user_id,
            json.dumps(fields, default=str),
        )
        return user_id

    def request(self, key=None, type="OTP", **fields):
        """A request whose message's text is, by default, its key."""
        key = key or unique()
        return NotificationRequest(idempotency_key=key, type=type, **{"context": {"text": key}, **fields})

    def send(self, key=None, type="OTP", **fields):
        """Commit a notification, and return its key."""
        request = self.request(key, type, **fields)
        with self.connect() as connection:
            self.beacon.send(connection, request)
        return request.idempotency_key

    def send_all(self, requests):
        """Commit requests together, so that they share a batch, and return their keys."""
        requests = list(requests)
        with self.connect() as connection:
            self.beacon.send_many(connection, requests)
        return [request.idempotency_key for request in requests]

    def texts(self, address):
        return [message.text for message in self.sandbox.find(to=address)]

    def dead_letters(self, *keys):
        return [letter for letter in self.beacon.dead_letters(limit=10_000) if letter.key in keys]

    def wait_for_outbox(self):
        self.wait(lambda: not self.sql("SELECT FROM beacon.outbox LIMIT 1"), "an empty outbox")

    def wait_until_idle(self):
        """Until no work is waiting or under way, so that nothing more can be sent."""
        work = " UNION ALL ".join(
            f"SELECT 1 FROM beacon.{name}" for name in ("outbox", "notification_queue", "batch")
        )
        self.wait(lambda: not self.sql(f"{work} LIMIT 1"), "all work to end")

    def wait_for_reason(self, key, reason):
        """The first of the notification's deliveries whose reason holds this text."""

        def found():
            return next((d for d in self.beacon.status(key).deliveries if reason in (d.reason or "")), None)

        return self.wait(found, f"{key} to give the reason {reason!r}")

    def wait(self, predicate, what, timeout=20):
        return wait_until(predicate, timeout, what)

    def wait_for(self, key, *statuses, timeout=20):
        """The notification's status, once it is one of `statuses`; by default, once it has ended."""

        def reached():
            found = self.beacon.status(key)
            return (
                found
                if found and (found.status in statuses if statuses else found.status not in OPEN)
                else None
            )

        try:
            return self.wait(reached, f"{key} to be {statuses or 'ended'}", timeout)
        except Exception:
            print(self.beacon.status(key), *(worker.output[-3000:] for worker in self.workers), sep="\n")
            raise

    def cli(self, *arguments, **options):
        run = partial(
            subprocess.run, capture_output=True, text=True, cwd=self.folder, env=os.environ | self.env
        )
        return run([sys.executable, "-m", "beacon", *map(str, arguments)], **options)
