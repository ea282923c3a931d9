"""Committing one batch in a thread, while the next is gathered."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from beacon.watch.engine import notifying
from beacon.watch.engine.batch import Sealed
from beacon.watch.store import items as item_store
from beacon.watch.store import progress as progress_store
from beacon.watch.store.progress import Progress

if TYPE_CHECKING:
    from beacon import Beacon

OnProgress = Callable[[str, Progress], object]


class Writer:
    def __init__(self, beacon: "Beacon", version: str, on_progress: OnProgress | None) -> None:
        self._beacon, self._version, self._on_progress = beacon, version, on_progress
        self._thread = ThreadPoolExecutor(1, "beacon-items")
        self._writing: Future[dict[str, Progress]] | None = None

    def write(self, batch: Sealed) -> None:
        self.wait()
        self._writing = self._thread.submit(self._commit, batch)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        for file_id, progress in writing.result().items() if writing else ():
            if self._on_progress:
                self._on_progress(file_id, progress)

    def report(self) -> None:
        if self._writing and self._writing.done():
            self.wait()

    def close(self) -> None:
        self._thread.shutdown()

    def _commit(self, batch: Sealed) -> dict[str, Progress]:
        with self._beacon.database.transaction() as transaction:
            self._version = progress_store.replace_version(transaction, self._version)
            item_store.write(transaction, batch.items)
            notifying.notify(self._beacon, transaction, batch.matches)
            progress_store.add_problems(transaction, batch.problems)
            progress_store.save_progress(transaction, batch.progress)
        return batch.progress
