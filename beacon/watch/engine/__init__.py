"""Applies files, with the outcome of taking them one after another and their rows in order.

Rows are matched against items in memory, with no lock held. A batch's items, matches, problems and progress
then commit together, provided that nobody else has written since they were read. An applier that is overtaken
throws its batch away and carries on from what is stored, so any number may run, crash or freeze.
"""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from beacon.watch.engine import notifying
from beacon.watch.engine.batch import Batch, Limits, Sealed
from beacon.watch.engine.feed import Feed, Piece, Source
from beacon.watch.rules.index import Index
from beacon.watch.rules.rows import Items, Problem
from beacon.watch.store import items as item_store
from beacon.watch.store import progress as progress_store
from beacon.watch.store import subscriptions as subscription_store
from beacon.watch.store.progress import Overtaken, Progress

if TYPE_CHECKING:
    from beacon import Beacon

__all__ = ["Engine", "Limits", "Progress", "Source"]

OnProgress = Callable[[str, Progress], object]

_FIRST_STEP = 256


class Engine:
    """Keeps the index of subscriptions between calls. For one thread at a time."""

    def __init__(self, beacon: "Beacon", limits: Limits | None = None) -> None:
        self._beacon = beacon
        self._limits = limits or Limits()
        self._index = Index()
        self._since: str | None = None

    def apply(
        self, files: Sequence[Source], *, until: float | None = None, on_progress: OnProgress | None = None
    ) -> bool:
        """Apply `files` in order, each from where it had got to. Returns whether all are done.

        Once the monotonic time `until` has passed, it commits what it has and stops. `on_progress(file_id,
        progress)` is called in this thread, in order, for each file of each commit. If reading raises an
        error, what came before it is committed or not as whole batches.
        """
        while True:
            try:
                return self._apply(files, until, on_progress)
            except Overtaken:
                self._end_frozen_writer()
                if _passed(until):
                    return False

    def result(self, file_id: str) -> Progress:
        """What has been committed; all zero for a file that hasn't been started."""
        return self.results([file_id])[file_id]

    def results(self, file_ids: Sequence[str]) -> dict[str, Progress]:
        with self._beacon.database.transaction() as transaction:
            return progress_store.progress(transaction, file_ids)

    def problems(self, file_id: str) -> list[Problem]:
        """By line. `result(file_id).unlisted` counts those that were too many to keep."""
        with self._beacon.database.transaction() as transaction:
            return progress_store.problems(transaction, file_id)

    def forget(self, *file_ids: str) -> None:
        """Drop the files' problems. No more of them is applied, even by an applier that is under way."""
        while True:
            try:
                with self._beacon.database.transaction() as transaction:
                    return progress_store.forget(transaction, file_ids)
            except Overtaken:
                self._end_frozen_writer()

    def _apply(self, files: Sequence[Source], until: float | None, on_progress: OnProgress | None) -> bool:
        with self._beacon.database.transaction() as transaction:
            version = progress_store.version(transaction)  # first, since it vouches for what is read after it
            progress = progress_store.progress(transaction, [file.id for file in files])
        limits = self._limits
        batch = Batch(limits)
        unwritten: Items = {}  # of the batch before, which may not have committed yet
        step = min(_FIRST_STEP, limits.run)
        with (
            _collector_paused(),
            closing(Feed(files, progress, limits.run)) as feed,
            closing(_Writer(self._beacon, version, on_progress)) as writer,
        ):
            started = time.monotonic()
            pieces = feed.take(step)
            if until is not None:  # However long it takes to find the place in a file, as long goes on rows.
                until = max(until, 2 * time.monotonic() - started)
            while pieces:
                load = self._step(pieces, batch, unwritten, progress)
                # Wide items and busy subscriptions make a row costly, and shorten the steps.
                step = max(1, min(limits.run, int(step / max(load * 2, 1 / 4))))
                writer.report()
                if _passed(until):
                    break
                if batch.full:
                    writer.write(batch.seal())
                    unwritten, batch = batch.items, Batch(limits)
                    gc.collect(1)
                pieces = feed.take(step)
            if batch.progress:
                writer.write(batch.seal())
            writer.wait()
        return all(each.done for each in progress.values())

    def _step(
        self, pieces: list[Piece], batch: Batch, unwritten: Items, progress: dict[str, Progress]
    ) -> float:
        """Add the pieces to the batch. Returns how much of a batch's limits they used."""
        matches_before, characters_before = batch.match_count, batch.characters
        self._load(set().union(*(piece.rows.items for piece in pieces)), batch, unwritten)
        for file_id, rows, line, ends_file in pieces:
            file = batch.progress[file_id] = progress[file_id]
            bad_values: list[Problem] = []
            if rows.lines:
                applied = self._index.apply(rows, batch.items)
                batch.changed.update(applied.changed)
                batch.add_matches(file_id, applied.matches)
                bad_values = applied.problems
            batch.add_problems(file_id, rows.problems, bad_values)
            batch.rows += len(rows.lines) + len(rows.problems)
            batch.characters += max(0, rows.bytes_read - file.bytes_read)
            file.rows += len(rows.lines)
            file.line, file.bytes_read, file.done = line, max(file.bytes_read, rows.bytes_read), ends_file
        return max(
            (batch.match_count - matches_before) / self._limits.matches,
            (batch.characters - characters_before) / self._limits.characters,
        )

    def _load(self, ids: set[str], batch: Batch, unwritten: Items) -> None:
        """Bring these items into the batch, and the index up to date."""
        missing = ids.difference(batch.items)
        batch.scattered = len(ids) - len(missing) > 1 + len(ids) // 16
        if carried := unwritten.keys() & missing:
            batch.items.update({id: unwritten[id] for id in carried})
            missing -= carried
        with self._beacon.database.transaction() as transaction:
            changed, removed, since = subscription_store.changes(transaction, self._since)
            stored, characters = item_store.load(transaction, missing) if missing else ({}, 0)
        self._index.update(changed, removed)
        self._since = since
        batch.items.update(stored)
        batch.characters += characters
        batch.existing.update(carried, stored)

    def _end_frozen_writer(self) -> None:
        with self._beacon.database.transaction() as transaction:
            progress_store.end_frozen_writer(transaction, self._limits.frozen_seconds)


class _Writer:
    """Commits one batch in a thread, while the next is gathered."""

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
            for file_id, found in batch.matches.items():
                notifying.notify(self._beacon, transaction, file_id, found)
            progress_store.add_problems(transaction, batch.problems)
            progress_store.save_progress(transaction, batch.progress)
        return batch.progress


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Left to itself, it walks every run's columns and the whole index. The young are collected after each batch."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(1)
        if was_enabled:
            gc.enable()


def _passed(until: float | None) -> bool:
    return until is not None and time.monotonic() >= until
