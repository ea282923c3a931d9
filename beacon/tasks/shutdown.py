"""Letting a batch finish when a supervisor stops the worker."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def sigterm_deferred() -> Iterator[None]:
    """Hold SIGTERM back until the block ends.

    Celery waits for its pool when the main process is signalled. But systemd signals the pool's children
    too, and they would exit at once, leaving their requests in doubt. The hard time limit uses SIGKILL.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if received:
            signal.raise_signal(signal.SIGTERM)
