"""One worker's turn with one batch, from lease to settlement."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from beacon.catalog import NotificationType
from beacon.enums import Status
from beacon.errors import Corrupt, DatabaseUnavailable, MissingKey, describe, trace
from beacon.lanes import HOOKS, Batch
from beacon.pipeline.runtime import Runtime
from beacon.routing import NotKnownYet, Undeliverable
from beacon.settlement import Delivery, Judge, Receipts, Settlement
from beacon.store import leases, queue
from beacon.store.database import Transaction
from beacon.store.leases import Lease

log = logging.getLogger("beacon")

SHORT_WAIT = 30.0
"""Waits up to this long go through the broker. Longer ones wait in the queue table."""


Write = Callable[[Transaction], list[Settlement]]


class Retry(NamedTuple):
    """A batch of failed rows, for the same task to come back to."""

    batch: Batch
    countdown: float


class Turn:
    def __init__(self, runtime: Runtime, lease: Lease, started: float) -> None:
        self.runtime = runtime
        self.lease = lease
        self.batch = lease.batch
        self.settlements: list[Settlement] = []
        self.began: dict[int, float] = {}
        """The steps of escalations that were let go in this turn."""
        self._expiry: dict[int, float] = {}
        self._kinds: dict[str, NotificationType] = {}
        self._started = started
        self._problems: set[str] = set()

    @property
    def now(self) -> float:
        """The database's time, so that workers' clocks needn't agree."""
        return self.lease.now + time.monotonic() - self._started

    def deadline(self, share: float) -> float:
        """The monotonic time at which this share of the lease is used up."""
        return self._started + self.runtime.settings.lease * share

    def judge(self) -> Judge:
        return Judge(
            self.runtime.settings.retry,
            self.now,
            self.runtime.receipts.get(self.batch.lane.stage, Receipts()),
        )

    def kind(self, delivery: Delivery) -> NotificationType:
        """Of a row that is `still_wanted`."""
        return self._kinds[delivery.type]

    def still_wanted(self, rows: list[Delivery]) -> list[Delivery]:
        """End what was cancelled or has expired, and hold what is of an unknown type."""
        wanted, judge = [], self.judge()
        for row in rows:
            if row.cancelled:
                self.settlements.append(Settlement(row.id, Status.CANCELLED, "cancelled"))
            elif row.expires_at and row.expires_at <= judge.now:
                self.settlements.append(
                    Settlement(row.id, Status.EXPIRED, "it expired before it could be sent")
                )
            elif row.type not in self._kinds and not self._learn(row.type):
                self.stop(row, NotKnownYet(f"unknown type {row.type}"))
            elif row.context is None:
                self.settlements.append(judge.put_back(row))
            else:
                wanted.append(row)
                if row.expires_at:
                    self._expiry[row.id] = row.expires_at
        return wanted

    def _learn(self, type: str) -> bool:
        if kind := self.runtime.beacon.catalog.get(type):
            self._kinds[type] = kind
        return kind is not None

    def stop(self, delivery: Delivery, why: Exception) -> None:
        """Settle a row that can go no further in this turn."""
        if isinstance(why, NotKnownYet) and self.now < (
            end := delivery.since + self.runtime.settings.hold_unknown
        ):
            self.report(f"{why.reason}: its deliveries are held")
            held = self.judge().held(delivery, why.reason)
            held.due_at = min(held.due_at or end, end)
            self.settlements.append(held)
            return
        if isinstance(why, Undeliverable):
            self.settlements.append(Settlement(delivery.id, why.status, why.reason))
            return
        self.report(trace(why))
        if isinstance(why, MissingKey):
            self.settlements.append(self.judge().held(delivery, str(why)))
        elif isinstance(why, Corrupt):
            self.settlements.append(Settlement(delivery.id, Status.FAILED, str(why)))
        else:
            self.settlements.append(
                self.judge().failed_for_now(delivery, f"can't prepare it: {describe(why)}")
            )

    def report(self, problem: str) -> None:
        """Log a fault that needs a person, once a batch."""
        if problem not in self._problems:
            self._problems.add(problem)
            log.error("%s: %s", self.batch.lane.stage, problem)

    def settle(self, write: Write | None = None, *, retry: bool) -> Retry | None:
        """Record the turn, unless its lease was taken over. Waits out a database restart while the lease lasts.

        `write` runs in the same transaction, and may add settlements.
        """
        for each in self.settlements if self._expiry or self.began else ():
            each.since = each.since or self.began.get(each.id)
            if each.due_at:  # no wait outlasts the expiry, so that is recorded on time
                each.due_at = min(each.due_at, self._expiry.get(each.id, each.due_at))
        again = self._pick_retry() if retry else []
        while True:
            try:
                return self._settle(write, again)
            except DatabaseUnavailable:
                if time.monotonic() > self.deadline(1):
                    raise
                time.sleep(0.2)

    def forget_marks(self) -> None:
        with suppress(ConnectionError):
            self.runtime.marks.close(self.batch.id)

    def _settle(self, write: Write | None, again: list[Settlement]) -> Retry | None:
        lane = self.batch.lane
        with self.runtime.database.transaction() as transaction:
            if not leases.release_if_held(transaction, self.batch):
                return None
            leases.settle(transaction, lane, self.settlements + (write(transaction) if write else []))
            if not again:
                return None
            due_at = again[0].due_at or self.now
            batch = queue.add_batch(transaction, lane, [each.id for each in again], due_at, retry=True)
        return Retry(batch, max(0, due_at - self.now))

    def _pick_retry(self) -> list[Settlement]:
        """The failed attempts that fall due first, if that is soon."""
        failed = [each for each in self.settlements if each.attempts > 0 and each.due_at]
        soonest = min((each.due_at for each in failed if each.due_at), default=None)
        if soonest is None or soonest > self.now + SHORT_WAIT:
            return []
        again = [each for each in failed if each.due_at == soonest]
        for each in again:
            each.retry = True
        return again


def begin(runtime: Runtime, batch_id: str) -> tuple[Turn, list[Delivery]] | None:
    """Lease a batch. None if it was already taken, as when the broker delivers a task twice.

    A hook's batch names deliveries that have ended, so it has no open rows.
    """
    started = time.monotonic()
    with runtime.database.transaction() as transaction:
        lease = leases.lease_if_free(transaction, batch_id, runtime.settings.lease)
        if lease is None:
            return None
        rows = [] if lease.batch.lane.stage in HOOKS else leases.open_rows(transaction, lease)
    turn = Turn(runtime, lease, started)
    return turn, turn.still_wanted(rows)
