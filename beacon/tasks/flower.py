"""What Flower shows of Beacon, and where it listens."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from beacon.errors import BeaconError, trace
from beacon.store import dead_letters, queue
from beacon.store.database import Database

_REASONS_SHOWN = 5


class DeadLetters(BeaconError):
    """Ends the task that announced dead letters, so that Flower lists it among the failures."""


class TaskFailed(BeaconError):
    """Stands for someone else's error, whose text may quote an address."""


def listen_on_loopback() -> None:
    """Flower would listen on every address. It reads its flags, variables and file later, so they still win."""
    if flower := sys.modules.get("flower.options"):
        flower.options.address = flower.options.address or "127.0.0.1"


@contextmanager
def errors_made_safe() -> Iterator[None]:
    """Celery sends a failed task's error to Flower and the log, with all its causes."""
    try:
        yield
    except Exception as error:
        raise TaskFailed(trace(error)) from None


def dead_letters_in(database: Database, batch_id: str) -> DeadLetters | None:
    """Ask before the batch runs, as running it removes it."""
    with database.transaction() as transaction:
        ids = queue.waiting_ids(transaction, batch_id)
    if not (letters := ids and dead_letters.by_id(database, ids)):
        return None
    reasons = Counter(letter.reason for letter in letters).most_common(_REASONS_SHOWN)
    summary = "; ".join(f"{reason} ({count})" for reason, count in reasons)
    return DeadLetters(f"{len(letters)} dead letter(s): {summary}. See `beacon dlq list`")
