"""Calling host code that may be `async def`."""

import threading
from collections.abc import Coroutine
from typing import Any

from beacon.per_process import PerProcess


def awaited(value: Any) -> Any:
    """What a coroutine returns; any other value as it is."""
    if not isinstance(value, Coroutine):
        return value
    import asyncio

    future = asyncio.run_coroutine_threadsafe(value, _LOOP.get())
    try:
        return future.result()
    finally:
        future.cancel()  # if a time limit ended the wait


def _start_loop() -> Any:
    """One for the life of each process, because an async pool's connections belong to their loop."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="beacon-host", daemon=True).start()
    return loop


_LOOP = PerProcess(_start_loop)
