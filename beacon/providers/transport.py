"""What the HTTP and the blocking transport share."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import Report

log = logging.getLogger(__name__)

T = TypeVar("T")

NOT_BEGUN = "not begun before the deadline"


class PerProcess(Generic[T]):
    """Makes one value in each process that asks, since threads and sockets don't survive a fork.

    A child keeps its parent's value untouched: freeing it would close what the parent still uses.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._values:
                self._values[pid] = self._make()
            return self._values[pid]

    def pop(self) -> T | None:
        return self._values.pop(os.getpid(), None)


def too_late(provider: str) -> Outcome:
    return Outcome(Verdict.TRANSIENT, f"{provider}: {NOT_BEGUN}")


def raised(verdict: Verdict, provider: str, step: str, error: BaseException) -> Outcome:
    """Names the error's class alone, as its text may quote an address or a secret."""
    return Outcome(verdict, f"{provider}: {step} raised {type(error).__name__}")


def tell(report: Report, message: Message, outcome: Outcome) -> None:
    """Report an outcome. A fault in `report` must not stop the messages behind this one."""
    try:
        report(message, outcome)
    except Exception as error:
        log.error("Reporting the outcome of %s raised %s", message.id, type(error).__name__)
