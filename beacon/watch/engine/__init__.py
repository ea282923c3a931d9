"""Applies files, with the outcome of taking them one after another and their rows in order.

Rows are matched against items in memory, with no lock held. A batch's items, matches, problems and progress
then commit together, provided that nobody else has written since they were read. An applier that is overtaken
throws its batch away and carries on from what is stored, so any number may run, crash or freeze.
"""

import gc
import time
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from beacon.watch.collector import collector_paused
from beacon.watch.engine.batch import Batch, Limits
from beacon.watch.engine.feed import Feed, Source, joined
from beacon.watch.engine.loader import Loader
from beacon.watch.engine.writer import OnProgress, Writer
from beacon.watch.rules.index import Index
from beacon.watch.rules.rows import Problem
from beacon.watch.store import progress as progress_store
from beacon.watch.store.progress import Overtaken, Progress

if TYPE_CHECKING:
    from beacon import Beacon

__all__ = ["Engine", "Limits", "Progress", "Source"]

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
        size = min(_FIRST_STEP, limits.run)
        with (
            collector_paused(),  # The young are collected after each batch.
            closing(Feed(files, progress, limits.run)) as feed,
            closing(Loader(self._beacon.database)) as loader,
            closing(Writer(self._beacon, version, on_progress)) as writer,
        ):
            started = time.monotonic()
            step = loader.begin(feed.take(size), batch, self._since)
            if until is not None:  # However long it takes to find the place in a file, as long goes on rows.
                until = max(until, 2 * time.monotonic() - started)
            while step.pieces:
                matches_before, characters_before = batch.match_count, batch.characters
                put, removed, since, whole = loader.finish(step, batch)
                if whole:
                    self._index, self._since = Index(), None
                self._index.update(put, removed)
                self._since = since
                pieces, step = step.pieces, loader.begin(feed.take(size), batch, since)
                rows = joined(pieces)
                batch.add(pieces, self._index.apply(rows, batch.items), progress)
                # Wide items and busy subscriptions make a row costly, and shorten the steps.
                load = max(
                    (batch.match_count - matches_before) / limits.matches,
                    (batch.characters - characters_before) / limits.characters,
                )
                size = max(1, min(limits.run, int(max(len(rows.lines), size / 4) / max(load * 2, 1 / 4))))
                writer.report()
                if _passed(until):
                    break
                if batch.full:
                    writer.write(batch.seal())
                    batch = Batch(limits, batch.items)
                    gc.collect(1)
            if batch.progress:
                writer.write(batch.seal())
            writer.wait()
        return all(each.done for each in progress.values())

    def _end_frozen_writer(self) -> None:
        with self._beacon.database.transaction() as transaction:
            progress_store.end_frozen_writer(transaction, self._limits.frozen_seconds)


def _passed(until: float | None) -> bool:
    return until is not None and time.monotonic() >= until
