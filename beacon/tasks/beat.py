"""Celery's beat, as Beacon runs it."""

import os
from pathlib import Path

from celery import beat, signals


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    def adjust(self, n: float | None, drift: float = 0) -> float | None:
        """Celery's own wakes 10 ms before each tick and spins until it is due, for 1% of a core."""
        return n


def keep_heartbeat(**_: object) -> None:
    """Beat answers no ping. Touch $BEACON_BEAT_FILE, if it is set, whenever a tick reaches the broker."""
    if path := os.environ.get("BEACON_BEAT_FILE"):
        signals.after_task_publish.connect(lambda **_: Path(path).touch(), weak=False)
