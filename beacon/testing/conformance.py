"""Tests that a QueueBackend or a DedupStore of your own must pass. Subclass them in a pytest file."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.pool import ThreadPool
from threading import Event
from uuid import uuid4

from beacon.embedded.waiting import wait_until
from beacon.ports import DedupStore, Marks, QueueBackend
from beacon.store.queue import START_WITHIN

_JOIN_WITHIN = 60.0
_RETURN_WITHIN = 10.0


class QueueBackendConformance(ABC):
    @abstractmethod
    def connect(self) -> QueueBackend:
        """A new connection, as another worker would open, to a queue that no real worker reads."""

    def test_each_message_arrives_unchanged_and_before_the_relay_gives_up_on_it(self) -> None:
        with self._workers(1) as (publish, [received]):
            sent = {f"sms:{number % 3}:{uuid4()}" for number in range(50)}
            for message in sent:
                publish(message)
            wait_until(lambda: sent <= set(received), START_WITHIN, "every message")

    def test_workers_share_the_messages(self) -> None:
        with self._workers(2) as (publish, (first, second)):
            sent = {uuid4().hex for _ in range(40)}
            for message in sent:
                publish(message)
            wait_until(lambda: sent <= {*first, *second}, START_WITHIN, "every message")
            time.sleep(1)  # for any copies to arrive
            assert len(sent & set(first) & set(second)) < len(sent) / 2, "most messages went to both workers"

    def test_a_received_message_does_not_come_back_to_the_next_worker(self) -> None:
        message = uuid4().hex
        with self._workers(1) as (publish, [received]):
            publish(message)
            wait_until(lambda: message in received, START_WITHIN, "the message")
        with self._workers(1) as (_, [received]):
            assert message not in received, "`receive` must acknowledge what it returns"

    def test_receive_waits_when_there_is_nothing_but_not_for_ever(self) -> None:
        # Unlike an executor's, a ThreadPool's threads can be left behind if they hang.
        with closing(self.connect()) as backend, ThreadPool(1) as thread:
            backend.publish(uuid4().hex)  # some queues are made by their first message
            calls, began = 0, time.monotonic()
            while calls <= 100 and time.monotonic() < began + 1:
                (receiving := thread.apply_async(backend.receive, [1])).wait(_RETURN_WITHIN)
                assert receiving.ready(), "`receive` outstays its time"
                calls += not receiving.get()
            assert calls <= 100, "`receive` returns at once, so a worker would spin"

    @contextmanager
    def _workers(self, count: int) -> Iterator[tuple[Callable[[str], None], list[list[str]]]]:
        """Each receives on a thread, while the first also publishes. Begins once all get messages."""
        done = Event()

        def listen(backend: QueueBackend, received: list[str]) -> None:
            while not done.is_set():
                with suppress(ConnectionError):
                    received += backend.receive(0.2)

        def raise_failures() -> None:
            for each in listening:
                if each.ready():
                    each.get()

        def all_receive() -> bool:
            raise_failures()
            probes = {uuid4().hex for _ in range(10 * count)}
            for probe in probes:
                backends[0].publish(probe)
            time.sleep(0.5)
            return all(probes & set(inbox) for inbox in inboxes)

        with ExitStack() as stack:
            backends = [stack.enter_context(closing(self.connect())) for _ in range(count)]
            inboxes: list[list[str]] = [[] for _ in backends]
            threads = stack.enter_context(ThreadPool(count))
            listening = [threads.apply_async(listen, pair) for pair in zip(backends, inboxes, strict=True)]
            stack.callback(raise_failures)
            for each in listening:
                stack.callback(each.wait, _RETURN_WITHIN)
            stack.callback(done.set)
            wait_until(all_receive, _JOIN_WITHIN, "every worker to receive")
            yield backends[0].publish, inboxes


class DedupStoreConformance(ABC):
    @abstractmethod
    def connect(self) -> DedupStore:
        """A new connection to the store, as another worker would open."""

    def test_whoever_fences_a_lease_reads_its_claims_and_their_latest_outcomes(self) -> None:
        store, lease = self._opened()
        keys = [f"{number}:twilio" for number in range(1000)]
        outcome = '{"reason": "it\'s \\"déjà vu\\""}'
        assert store.claim(lease, keys[:500])
        store.record(lease, {keys[0]: "earlier", keys[1]: "kept"})
        assert store.claim(lease, keys[500:])
        store.record(lease, {keys[0]: outcome})
        expected = Marks(dict.fromkeys(keys, "") | {keys[0]: outcome, keys[1]: "kept"}, complete=True)
        assert self.connect().fence(lease) == expected
        assert self.connect().fence(lease) == expected, "a second fence must read the same"

    def test_a_claim_sets_all_its_keys_or_none(self) -> None:
        store, lease = self._opened()
        assert store.claim(lease, ["1:a"])
        assert not store.claim(lease, ["2:a", "1:a", "3:a"])
        assert store.fence(lease).values == {"1:a": ""}

    def test_leases_keep_their_marks_apart(self) -> None:
        (store, lease), (_, other) = self._opened(), self._opened()
        assert store.claim(lease, ["1:a"])
        store.fence(lease)
        assert store.claim(other, ["1:a"])

    def test_opening_again_neither_empties_a_lease_nor_lifts_its_fence(self) -> None:
        store, lease = self._opened()
        store.claim(lease, ["1:a"])
        store.open(lease)
        assert self.connect().fence(lease).values == {"1:a": ""}
        store.open(lease)
        assert not store.claim(lease, ["2:a"])

    def test_a_lease_that_is_unknown_or_closed_takes_no_claim_and_is_not_vouched_for(self) -> None:
        store, closed = self._opened()
        store.claim(closed, ["1:a"])
        store.close(closed)
        for lease in (str(uuid4()), closed):
            assert not store.claim(lease, ["2:a"])
            assert store.fence(lease) == Marks({}, complete=False)
            store.open(lease)
            assert not store.claim(lease, ["2:a"]), "a fence must hold, even if it came first"

    def test_of_rival_claims_one_wins(self) -> None:
        stores = [self.connect() for _ in range(4)]
        with ThreadPoolExecutor(len(stores)) as threads:
            for _, lease in (self._opened() for _ in range(20)):
                claims = [threads.submit(store.claim, lease, ["1:a"]) for store in stores]
                assert sum(claim.result() for claim in claims) == 1

    def test_a_claim_that_races_a_fence_is_either_read_by_it_or_refused(self) -> None:
        rescuer = self.connect()
        with ThreadPoolExecutor(2) as threads:
            for store, lease in (self._opened() for _ in range(20)):
                claim, fence = (
                    threads.submit(store.claim, lease, ["1:a"]),
                    threads.submit(rescuer.fence, lease),
                )
                assert claim.result() == ("1:a" in fence.result().values)

    def _opened(self) -> tuple[DedupStore, str]:
        store, lease = self.connect(), str(uuid4())
        store.open(lease)
        return store, lease
