"""Fetching what one step of rows needs in a thread, while the step before it is matched."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from beacon.store.database import Database
from beacon.watch.engine.batch import Batch
from beacon.watch.engine.feed import Piece
from beacon.watch.rules.rows import Items
from beacon.watch.store import items as item_store
from beacon.watch.store import subscriptions as subscription_store
from beacon.watch.store.subscriptions import Changes


class Step(NamedTuple):
    pieces: list[Piece]
    ids: set[str]
    held: set[str]
    """The items that were in the open batch when the step began. That batch may have been sealed since."""
    carried: Items
    """Those from the batch before it, which may not have committed."""
    fetched: Future[tuple[Changes, Items, int]]
    """The rest. Any earlier batch has committed, so what is stored of them is current."""


class Loader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "beacon-items-load")
        self._latest: set[str] = set()
        """The items of the step before, whose new ones join the batch only as it is matched."""

    def begin(self, pieces: list[Piece], batch: Batch, since: str | None) -> Step:
        ids: set[str] = set().union(*(piece.rows.items for piece in pieces))
        missing = ids.difference(batch.items) - self._latest
        carried = {id: batch.unwritten[id] for id in batch.unwritten.keys() & missing}
        self._latest = ids
        fetched = self._thread.submit(self._fetch, missing.difference(carried), since)
        return Step(pieces, ids, ids - missing, carried, fetched)

    def finish(self, step: Step, batch: Batch) -> Changes:
        """Bring the step's items into the batch. Returns how the subscriptions have changed."""
        changes, stored, characters = step.fetched.result()
        if not batch.items:
            stored |= {id: batch.unwritten[id] for id in step.held}
        stored |= step.carried
        batch.items.update(stored)
        batch.existing.update(stored)
        batch.characters += characters
        batch.scattered = len(step.held) > 1 + len(step.ids) // 16
        return changes

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _fetch(self, ids: set[str], since: str | None) -> tuple[Changes, Items, int]:
        with self._database.transaction() as transaction:
            return subscription_store.changes(transaction, since), *item_store.load(transaction, ids)
