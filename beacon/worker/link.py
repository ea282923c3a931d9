"""A worker's link to a QueueBackend: batches out, and batches in from a thread that waits for them."""

import logging
import threading
from collections.abc import Iterator
from multiprocessing import Pipe
from typing import Self

from beacon.brokers import Broker
from beacon.lanes import LANES, Batch
from beacon.loading import load_setting
from beacon.pipeline.duties import waiting_out
from beacon.pipeline.runtime import Runtime
from beacon.ports import QueueBackend

log = logging.getLogger("beacon")

_RECEIVE_SECONDS = 1.0
_LANES = {f"{lane.stage}:{lane.rank}": lane for lane in LANES}


def open_backend(runtime: Runtime) -> QueueBackend | None:
    settings = runtime.settings
    backend: QueueBackend | None = runtime.host.port("queue-backend", "publish", "receive", "close")
    if settings.broker is Broker.KAFKA and settings.broker_url:
        kafka = load_setting("beacon.worker.kafka:Kafka", folder=runtime.beacon.folder, at="broker-url")
        backend = kafka(settings.broker_url.get_secret_value())
    return backend


class Link:
    def __init__(self, backend: QueueBackend) -> None:
        self._backend = backend
        self.pipe, self._inlet = Pipe(duplex=False)
        """Can be read whenever there is something for `received`."""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._receive, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(2 * _RECEIVE_SECONDS)
        if not self._thread.is_alive():
            with waiting_out("the queue backend"):
                self._backend.close()

    def publish(self, batch: Batch) -> None:
        self._backend.publish(f"{batch.lane.stage}:{batch.lane.rank}:{batch.id}")

    def received(self) -> Iterator[Batch]:
        while self.pipe.poll():
            yield self.pipe.recv()

    def _receive(self) -> None:
        while not self._closing.is_set():
            rest = _RECEIVE_SECONDS
            with waiting_out("the queue backend"):
                for message in self._backend.receive(_RECEIVE_SECONDS):
                    lane, _, id = message.rpartition(":")
                    if lane in _LANES:
                        self._inlet.send(Batch(id, _LANES[lane]))
                    else:
                        log.warning("dropped a message that isn't Beacon's from the queue backend")
                rest = 0
            self._closing.wait(rest)
