"""`beacon check`: what is wrong with a set-up, and how to mend it. It changes nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal
from uuid import uuid4

from alembic.script import ScriptDirectory
from celery import Celery

from beacon import migrations
from beacon.brokers import Broker
from beacon.catalog import Catalog
from beacon.client import Beacon
from beacon.enums import Channel
from beacon.errors import ConfigError, Corrupt, DatabaseUnavailable, describe
from beacon.lanes import LANES, ROUTING, Batch
from beacon.monitoring import RELAY_SILENCE
from beacon.pipeline.runtime import Runtime
from beacon.provider_setup import open_configured
from beacon.store import cluster, monitoring
from beacon.tasks import Tasks
from beacon.tasks.config import queue_name
from beacon.worker.link import Link, open_backend

_SEE_THE_KEY = "correct that key in the config file, or set its environment variable"
_START_WORKER = "run `celery -A beacon worker` with this config"
_START_BEAT = "run `celery -A beacon beat` with this config"
_ANSWER_WITHIN = 2.0


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    result: Literal["ok", "note", "problem", "skipped"]
    detail: str
    fix: str | None = None


_NO_WORKER = Finding("workers", "problem", "none is alive", "run `beacon worker` with this config")


def check(config: Path | None) -> list[Finding]:
    try:
        beacon = Beacon.from_config(config)
        checks = _Checks(beacon)
    except ConfigError as error:
        return [Finding("config", "problem", str(error), _SEE_THE_KEY)]
    try:
        return list(checks.run())
    finally:
        beacon.close()


class _Checks:
    def __init__(self, beacon: Beacon) -> None:
        self._beacon, self._settings = beacon, beacon.settings
        self._runtime = Runtime(beacon)
        self._host = self._runtime.host

    def run(self) -> Iterator[Finding]:
        yield from self._config()
        yield (database := self._database())
        yield (broker := self._broker())
        if self._settings.redis_url or self._settings.dedup_store:
            yield _attempt("marks", self._marks, "start their store, or correct `redis-url` or `dedup-store`")
        if usable := database.result == "ok":
            fix = "add the key that was in use before to `encryption-keys`, after the first"
            yield _attempt("encryption key", self._keys, fix)
        else:
            yield Finding("encryption key", "skipped", "it needs the database")
        if usable and broker.result == "ok":
            yield from self._processes()
        else:
            yield Finding("workers and beat", "skipped", "they need the database and the broker")
        yield self._resolver(usable)
        try:
            yield from list(self._templates()) or [Finding("templates", "ok", "every type has its own")]
        except Exception as error:
            yield Finding("templates", "problem", describe(error), "correct that template or setting")

    def _config(self) -> Iterator[Finding]:
        opened = [
            _attempt("providers", partial(self._provider, channel, role), _SEE_THE_KEY)
            for channel, providers in self._settings.providers.items()
            for role in providers.by_role()
        ]
        yield from opened or [Finding("providers", "note", "none is set", "add one under `providers`")]
        if all(each.result == "ok" for each in opened):
            yield _attempt("config", self._load, _SEE_THE_KEY)

    def _load(self) -> str:
        self._runtime.load()
        return "a worker can start with it"

    def _provider(self, channel: Channel, role: str) -> str:
        with self._host.context():
            provider = open_configured(self._settings, self._beacon.folder, channel, role)
        return f"{channel} {role}: {provider.name} has its settings"

    def _database(self) -> Finding:
        scripts = ScriptDirectory(str(Path(migrations.__file__).parent))
        try:
            with self._beacon.database.transaction() as transaction:
                version = monitoring.schema_version(transaction)
        except DatabaseUnavailable as error:
            return Finding("database", "problem", str(error), "start PostgreSQL, or correct `database-url`")
        except Exception as error:
            fix = "run `beacon migrate`, and let this role read the schema `beacon`"
            return Finding("database", "problem", describe(error), fix)
        if version == (head := scripts.get_current_head()):
            return Finding("database", "ok", f"the schema is at version {version}")
        later = version and version not in {script.revision for script in scripts.walk_revisions()}
        fix = "upgrade Beacon on this machine" if later else "run `beacon migrate`"
        return Finding("database", "problem", f"the schema is at version {version}, not {head}", fix)

    @cached_property
    def _celery(self) -> Celery:
        return Tasks(self._beacon).app

    def _broker(self) -> Finding:
        broker = self._settings.broker

        def connect() -> str:
            if broker.runs_celery:
                with self._celery.connection() as connection:
                    connection.ensure_connection(max_retries=0)
            elif backend := open_backend(self._runtime):
                with closing(backend):
                    Link(backend).publish(Batch(str(uuid4()), LANES[0]))  # no such batch, so nothing is done
            else:
                return "none is needed: `beacon worker` works on PostgreSQL alone"
            return f"{broker} answers"

        key = "queue-backend" if broker is Broker.OWN else "broker-url"
        return _attempt("broker", connect, f"start {broker}, or correct `{key}`")

    def _marks(self) -> str:
        self._runtime.marks.close(str(uuid4()))
        return "their store answers"

    def _keys(self) -> str:
        keyring = self._beacon.payloads.keyring
        with self._beacon.database.transaction() as transaction:
            secret, key_ids = cluster.wrapped_secret(transaction), monitoring.recent_key_ids(transaction)
        if secret:
            keyring.open(secret, cluster.SECRET_BINDING)
        for key_id in key_ids:
            with suppress(Corrupt):  # a bare id never decrypts; an unknown one raises MissingKey
                keyring.open(key_id, b"")
        return "none that is in use is missing"

    def _processes(self) -> Iterator[Finding]:
        """Workers check in only as beat's ticks reach them, so silence alone doesn't say which is down."""
        with self._beacon.database.transaction() as transaction:
            workers, age = monitoring.pulse(transaction)
        ticking = age is not None and age < RELAY_SILENCE
        if not self._settings.broker.runs_celery:
            yield Finding("workers", "ok", f"{workers} alive") if ticking else _NO_WORKER
            return
        if not ticking:
            before, until = self._ticks_waiting(), time.monotonic() + _ANSWER_WITHIN
            workers = len(self._celery.control.ping(timeout=_ANSWER_WITHIN))
            time.sleep(max(0, until - time.monotonic()))
            ticking = self._ticks_waiting() > before
            if workers and ticking:
                fix = "read the workers' logs, and see that one takes from the queue beacon.relay"
                yield Finding("relay", "problem", "beat's ticks are waiting in the broker", fix)
        if workers:
            yield Finding("workers", "ok", f"{workers} alive")
        else:
            yield Finding("workers", "problem", "none is alive", _START_WORKER)
        if ticking:
            yield Finding("beat", "ok", "it is ticking")
        else:
            yield Finding("beat", "problem", "no tick has started a relay lately", _START_BEAT)

    def _ticks_waiting(self) -> int:
        with self._celery.connection() as connection:
            # Not passive: on Redis that looks for the queue without our key prefix. This writes nothing there.
            queue = self._celery.amqp.queues[queue_name(ROUTING)].bind(connection.default_channel)
            return int(queue.queue_declare().message_count)

    def _resolver(self, database: bool) -> Finding:
        if self._settings.resolver is None:
            return Finding("resolver", "note", "none is set, so only `to=` can be sent to", "set `resolver`")
        return _attempt(
            "resolver", partial(self._resolve, database), "correct `resolver`, or the code it names"
        )

    def _resolve(self, database: bool) -> str:
        """It is asked about a real user, since a made-up id may not fit the host's column."""
        _ = self._host.resolver
        user = None
        if database:
            with self._beacon.database.transaction() as transaction:
                user = monitoring.recent_user(transaction)
        if user is None:
            return "it loads; there is no recent user to ask it about"
        if isinstance(answer := self._host.resolve([user]).get(user), str):
            raise ConfigError(f"for user {user!r}, {answer}")
        return "it answers for a recent user"

    def _templates(self) -> Iterator[Finding]:
        unused = []
        for name in self._beacon.catalog.types:
            kind = self._beacon.catalog.require(name)
            served = [each for each in kind.channels if each in self._settings.channels - {Channel.NOTIFIER}]
            lacking = self._lacking(name, served)
            if (
                lacking
                and lacking == served
                and name in Catalog({}).types
                and name not in self._settings.types
            ):
                unused.append(name)
                continue
            yield from self._missing(name, lacking)
            if kind.digest:
                yield from self._missing(f"{name}_DIGEST", self._lacking(f"{name}_DIGEST", served))
        if unused:
            detail = f"built-in types without any: {', '.join(unused)}"
            yield Finding("templates", "note", detail, "write templates for those that you send")

    def _lacking(self, type: str, channels: list[Channel]) -> list[Channel]:
        templates = self._host.templates
        with self._host.context():
            return [channel for channel in channels if templates.resolve(type, channel, None) is None]

    def _missing(self, type: str, channels: list[Channel]) -> Iterator[Finding]:
        if channels:
            names = ", ".join(channels)
            file = self._settings.templates / f"{type.lower()}.yaml"
            place = "your `template-resolver`" if self._settings.template_resolver else file
            yield Finding("templates", "problem", f"{type} has none for {names}", f"add {names} to {place}")


def _attempt(name: str, step: Callable[[], str], fix: str) -> Finding:
    try:
        return Finding(name, "ok", step())
    except Exception as error:
        return Finding(name, "problem", describe(error), fix)
