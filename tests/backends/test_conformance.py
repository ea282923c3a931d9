"""The conformance tests pass on what Beacon ships, and fail on what is broken."""

import queue
import threading
from contextlib import suppress

import pytest

from beacon import ConfigError, migrations
from beacon.embedded import Redis, free_port
from beacon.pipeline.redis_marks import RedisMarks
from beacon.store import marks
from beacon.store.database import Database
from beacon.testing import DedupStoreConformance, QueueBackendConformance, conformance
from beacon.testing.memory import MemoryMarks
from beacon.worker.kafka import Kafka
from tests.servers import MockKafka
from tests.system import unique


@pytest.fixture(scope="module")
def database(postgres):
    database = Database(postgres.create_database())
    migrations.upgrade(database, 5)
    yield database
    database.close()


class TestPostgresMarks(DedupStoreConformance):
    @pytest.fixture(autouse=True)
    def _server(self, database):
        self.database = database

    def connect(self):
        return marks.PostgresMarks(self.database)

    def test_only_leases_that_were_left_for_a_week_are_pruned(self):
        (store, old), (_, new) = self._opened(), self._opened()
        assert store.claim(old, ["1:a"]) and store.claim(new, ["1:a"])
        with self.database.transaction() as transaction:
            aged = (
                "UPDATE beacon.marked_lease SET created_at = now() - interval '8 days' WHERE lease = %(old)s"
            )
            transaction.run(aged, old=old)
            marks.prune(transaction)
        assert (store.fence(old), store.fence(new)) == (({}, False), ({"1:a": ""}, True))


class TestRedisMarks(DedupStoreConformance):
    @pytest.fixture(autouse=True)
    def _server(self):
        with Redis() as self.redis:
            yield

    def connect(self):
        return RedisMarks(self.redis.url)


@pytest.fixture(scope="module")
def kafka():
    with MockKafka() as cluster:
        yield cluster


class TestKafka(QueueBackendConformance):
    @pytest.fixture(autouse=True)
    def _server(self, kafka):
        self.url = kafka.url.replace("?", f"/{unique('topic')}?")

    def connect(self):
        return Kafka(self.url)


def test_kafka_names_a_wrong_property_and_says_when_it_is_down():
    with pytest.raises(ConfigError, match=r"broker-url.*linger\.sm"):
        Kafka(f"kafka://127.0.0.1:{free_port()}?linger.sm=1")
    with pytest.raises(ConnectionError):
        Kafka(f"kafka://127.0.0.1:{free_port()}").publish("lost")


class FenceLiftedByOpen(MemoryMarks):
    def open(self, lease):
        self._fenced.discard(lease)
        super().open(lease)


def test_a_broken_store_is_caught():
    store = FenceLiftedByOpen()
    suite = type("Suite", (DedupStoreConformance,), {"connect": lambda _: store})()
    with pytest.raises(AssertionError):
        suite.test_opening_again_neither_empties_a_lease_nor_lifts_its_fence()


def test_a_backend_that_gives_each_message_to_every_worker_or_never_waits_is_caught():
    inboxes = []

    class Broadcast:
        def __init__(self):
            self.inbox = queue.SimpleQueue()
            inboxes.append(self.inbox)

        def publish(self, message):
            for inbox in inboxes:
                inbox.put(message)

        def receive(self, seconds):
            with suppress(queue.Empty):
                return [self.inbox.get(timeout=0.001) for _ in range(self.inbox.qsize() or 1)]
            return []

        def close(self):
            pass

    suite = type("Suite", (QueueBackendConformance,), {"connect": lambda _: Broadcast()})()
    with pytest.raises(AssertionError, match="both workers"):
        suite.test_workers_share_the_messages()
    with pytest.raises(AssertionError, match="spin"):
        suite.test_receive_waits_when_there_is_nothing_but_not_for_ever()


def test_a_backend_that_waits_for_ever_or_copies_each_message_late_is_caught(monkeypatch):
    inboxes = []

    class LateCopies:
        def __init__(self):
            self.inbox = queue.SimpleQueue()
            inboxes.append(self.inbox)

        def publish(self, message):
            for place, inbox in enumerate(inboxes):
                threading.Timer(0.2 * place, inbox.put, [message]).start()

        def receive(self, seconds):
            return [self.inbox.get()]

        def close(self):
            self.inbox.put("closed")

    monkeypatch.setattr(conformance, "_RETURN_WITHIN", 0.5)
    suite = type("Suite", (QueueBackendConformance,), {"connect": lambda _: LateCopies()})()
    with pytest.raises(AssertionError, match="both workers"):
        suite.test_workers_share_the_messages()
    with pytest.raises(AssertionError, match="outstays"):
        suite.test_receive_waits_when_there_is_nothing_but_not_for_ever()
