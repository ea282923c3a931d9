"""A sign of life from beat, which answers no ping."""

import os
from pathlib import Path

from celery import signals


def keep_heartbeat(**_: object) -> None:
    """Touch $BEACON_BEAT_FILE, if it is set, whenever a tick reaches the broker."""
    if path := os.environ.get("BEACON_BEAT_FILE"):
        signals.after_task_publish.connect(lambda **_: Path(path).touch(), weak=False)
