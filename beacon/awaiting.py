"""Calling host code that may be `async def`."""

import os
import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any


def awaited(value: Any) -> Any:
    """What a coroutine returns; any other value as it is."""
    if not isinstance(value, Coroutine):
        return value
    import asyncio

    future = asyncio.run_coroutine_threadsafe(value, _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()  # if a time limit ended the wait


@cache
def _loop(pid: int) -> Any:
    """One for the life of each process, because an async pool's connections belong to their loop."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="beacon-host", daemon=True).start()
    return loop
