"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(predicate: Callable[[], T | None], timeout: float = 30, what: str = "a condition") -> T:
    """Return the first true value of `predicate`, or raise TimeoutError after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}")
        time.sleep(0.02)
    return value
