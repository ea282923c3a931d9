"""Values that must not be shared across a fork."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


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
