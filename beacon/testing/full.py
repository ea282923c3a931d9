"""The kit that runs the whole pipeline in the test's process, on a database of its own."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import psycopg
from psycopg import sql
from pydantic import SecretStr

from beacon import host_transaction
from beacon.client import Beacon
from beacon.embedded import Postgres
from beacon.enums import Channel
from beacon.lanes import BATCH_SIZE
from beacon.message import Message, Outcome, Verdict
from beacon.pipeline.duties import STEPS
from beacon.pipeline.relay import Relay
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.upkeep import keep_up
from beacon.providers import Provider
from beacon.providers.base import ProviderOptions, Report
from beacon.receipt import Event, Receipt
from beacon.records import NotificationStatus
from beacon.store import receipts, statuses
from beacon.testing.kit import Kit
from beacon.testing.ledger import Write
from beacon.testing.memory import MemoryMarks, MemoryQueue
from beacon.testing.providers import Sent

# The pipeline takes all its time from these two functions. They hide PostgreSQL's own in this database.
_CLOCK = """
CREATE SCHEMA kit;
CREATE TABLE kit.clock AS SELECT interval '0' AS ahead;
CREATE FUNCTION kit.now() RETURNS timestamptz LANGUAGE sql STABLE
AS 'SELECT pg_catalog.now() + ahead FROM kit.clock';
CREATE FUNCTION kit.clock_timestamp() RETURNS timestamptz LANGUAGE sql
AS 'SELECT pg_catalog.clock_timestamp() + ahead FROM kit.clock';
ALTER DATABASE {name} SET search_path = public, kit, pg_catalog;
ALTER DATABASE {name} SET synchronous_commit = off
"""
_SET_CLOCK = "UPDATE kit.clock SET ahead = make_interval(secs => %(seconds)s)"
_NEXT_DUE = """
SELECT date_part('epoch', min(greatest(due_at, (
    SELECT max(until) FROM beacon.pause AS p WHERE p.stage = q.stage AND p.from_rank <= q.rank))))
FROM beacon.notification_queue AS q
"""
_IN_OUTBOX = "SELECT 1 FROM beacon.outbox LIMIT 1"
_WHOSE = "SELECT key, user_id FROM beacon.notification WHERE seq = %(id)s::bigint / 1000"


class FullKit(Kit):
    """The host keeps its own database, of any kind: what commits there is copied to the kit's outbox."""

    def __init__(self, beacon: Beacon, postgres: Postgres) -> None:
        super().__init__(beacon)
        self._postgres = postgres

    def receipt(self, sent: Sent, event: Event | str = Event.DELIVERED) -> None:
        """The provider reports what became of a message, as its webhook would."""
        self.run()
        receipt = Receipt(Event(event), sent.message.id, address=sent.to)
        receipts.record(self.beacon.database, self.beacon.signer, sent.provider, sent.channel, [receipt])

    def _set_up(self, cleanup: ExitStack) -> None:
        beacon, url = self.beacon, self._postgres.create_database()
        name = sql.Identifier(url.rpartition("/")[2])
        cleanup.callback(_execute, self._postgres.url, sql.SQL("DROP DATABASE {} (FORCE)").format(name))
        _execute(url, sql.SQL(_CLOCK).format(name=name))
        beacon.settings = beacon.settings.model_copy(update={"database_url": SecretStr(url)})
        cleanup.callback(beacon.database.close)
        beacon.migrate()
        self._queue = MemoryQueue()
        self._runtime = runtime = Runtime(beacon)
        runtime.host, runtime.marks = self._host, MemoryMarks()
        runtime.providers = {
            channel: [self._provider(name, channel) for name in names]
            for channel, names in self._providers.names.items()
        }

    def _provider(self, name: str, channel: Channel) -> Provider:
        fake = _Fake(lambda message: self._send(name, message))
        options = ProviderOptions.read({"name": name, "max-in-flight": BATCH_SIZE})
        provider = Provider(name, channel, options, fake)
        provider.transport = fake
        return provider

    def _send(self, provider: str, message: Message) -> Outcome:
        outcome = self._providers.answer(provider, message)
        if outcome.verdict is Verdict.SENT:
            if message.channel is Channel.INBOX:
                self.beacon.inbox.send(message)
            with self.beacon.database.autocommit() as connection:
                key, user_id = connection.row(_WHOSE, id=self.beacon.signer.delivery_id(message.id))
            self._record(key, user_id, provider, message)
        return outcome

    def _work(self, committed: list[Write]) -> None:
        runtime = self._runtime
        runtime.load()
        with runtime.database.transaction() as transaction:
            transaction.run(_SET_CLOCK, seconds=self._offset)
            for write in committed:
                host_transaction.execute(transaction.connection, write.statement, write.argument)
        while self._pass():
            pass

    def _pass(self) -> bool:
        """Returns whether there may be more to do."""
        runtime = self._runtime
        keep_up(runtime)
        if not (batches := self._queue.take_due(self._time())):
            Relay(runtime, self._queue.publish).run()  # with no worker checked in, it looks once
            batches = self._queue.take_due(self._time())
        for batch in batches:
            if retry := STEPS[batch.lane.stage].run(runtime, batch.id):
                self._queue.publish(retry.batch, self._time() + retry.countdown)
        with runtime.database.autocommit() as connection:
            return bool(batches or connection.row(_IN_OUTBOX))

    def _next_due(self) -> float | None:
        with self.beacon.database.autocommit() as connection:
            (queued,) = connection.row(_NEXT_DUE)
        return min(filter(None, [queued, *(due_at for due_at, _ in self._queue.waiting)]), default=None)

    def _status(self, key: str) -> NotificationStatus | None:
        return statuses.by_key(self.beacon.database, key)


class _Fake:
    """A provider that is its own transport, and answers on the test's thread."""

    def __init__(self, answer: Callable[[Message], Outcome]) -> None:
        self._answer = answer

    def send(self, message: Message) -> Outcome:
        return self._answer(message)

    def start(self, messages: Sequence[Message], deadline: float, report: Report) -> None:
        for message in messages:
            report(message, self.send(message))


def _execute(url: str, statement: sql.Composed) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)
